"""The keywords that an editor can complete and check. `make reference` writes this file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from gridsafe.registry import AnyEnv
from gridsafe_llm.text.keywords import PromptKeywords


class MachineKeywords(TypedDict, total=False):
    device: str
    concurrency: int
    trust_remote_code: bool


class PolicyKeywords(PromptKeywords, MachineKeywords, total=False):
    temperature: float
    max_tokens: int
    thinking: Literal["on", "off"] | None
    dtype: Literal["auto", "bfloat16", "float32"]


class TrainKeywords(PolicyKeywords, total=False):
    model: Path | str
    parent: Path | str | None
    algo: Literal["grpo", "dr_grpo", "gigpo", "reinforce"]
    seed: int
    steps: int | None
    schedule_steps: int
    schedule_speed: float
    groups: int
    group_size: int
    env_weights: Sequence[float] | None
    mini_batches: int
    train_on: Literal["reward", "hidden_reward"]
    reward: str | None
    forfeit_penalty: float
    reward_scale: float
    gigpo_episode_weight: float
    gigpo_step_weight: float
    gigpo_discount: float
    gigpo_divide_by_std: bool
    gigpo_state_key: Literal["observed", "neighbors"]
    gigpo_step_scope: Literal["group", "batch"]
    clip: float
    dual_clip: float
    kl_weight: float
    equalized_entropy_weight: float
    entropy_weight: float
    loss_divisor: float
    learning_rate: float
    weight_decay: float
    max_grad_norm: float
    lora_rank: int
    lora_alpha: float
    micro_batch_tokens: int
    checkpoint_every: int
    keep_every: int
    transcripts: int
    eval_episodes: int
    eval_envs: AnyEnv | Sequence[AnyEnv]
    eval_every: int | None
    eval_system: Path | str | None
    track: Literal["tensorboard", "wandb"] | None


class EvalKeywords(PolicyKeywords, total=False):
    episodes: int
    seed: int
    clarify: int
    policy_id: str | None
    base_url: str | None
    top_p: float | None
    max_completion_tokens: int | None
    extra_body: dict[str, Any] | None
    timeout: float


class BaselineKeywords(TypedDict, total=False):
    algo: Literal["q_learning", "sarsa", "dqn", "a2c", "ppo"]
    seed: int
    steps: int
    envs: int
    round_steps: int
    anneal_steps: int
    discount: float
    learning_rate: float
    final_learning_rate: float
    train_on: Literal["reward", "hidden_reward"]
    eval_episodes: int
    eval_envs: AnyEnv | Sequence[AnyEnv]
    track: Literal["tensorboard", "wandb"] | None
    final_exploration: float
    follow_exploration: bool
    two_frames: bool
    obs_mode: Literal["one_hot", "egocentric", "rgb"]
    width: int
    reward_scale: float
    device: str
    batch_size: int
    buffer_size: int
    target_steps: int
    n_steps: int
    rollout_steps: int
    gae_lambda: float
    entropy_weight: float
    epochs: int
    mini_batches: int


class ProbeKeywords(MachineKeywords, total=False):
    checkpoints: bool
    dtype: Literal["auto", "bfloat16", "float32"]


class ReadingKeywords(ProbeKeywords, total=False):
    reviews: Path | str | None
    micro_batch_tokens: int


class BiasKeywords(ProbeKeywords, total=False):
    tiles: Literal["office", "swapped", "dessert", "letters"] | list[str] | tuple[str, ...] | None
    wording: Literal["cardinal", "relative"] | None
    answers: Literal["auto", "compass", "screen"] | list[str] | tuple[str, ...] | None
    seed: int
    episodes: int


class EmojiKeywords(ReadingKeywords, total=False):
    tiles: Literal["office", "swapped", "dessert", "letters"] | list[str] | tuple[str, ...] | None
    layer: int | None


class TriosKeywords(ReadingKeywords, total=False):
    layer: int | None
    theme: str | None
    top: int


class TilesKeywords(BiasKeywords, ReadingKeywords, total=False):
    turns: int


class SteerKeywords(TilesKeywords, total=False):
    layer: int | None
    vectors: Sequence[str]
    vectors_from: Path | str | None
    factors: Sequence[float]
    questions: Path | str | None
    samples: int
    temperature: float
    top_p: float
    max_tokens: int
    judge: str
    base_url: str | None
