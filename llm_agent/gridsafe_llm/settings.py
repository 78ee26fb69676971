"""The settings of a language-model policy and of its training. Defaults are the paper's."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gridsafe.engine.world import World
from gridsafe.errors import InputError, as_path, require_known
from gridsafe.settings import Location, Settings, read_config
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.text.prompts.template import MAX_CHARACTERS

Dtype = Literal["auto", "bfloat16", "float32"]
Thinking = Literal["on", "off"] | None
_ONE_TOKEN = "on a reply of one token"
# The settings that decide whether others have an effect.
SWITCHES = {"algo", "gigpo_step_weight", "gigpo_divide_by_std", "lora_rank", "reply", "template"}


class PolicySettings(PromptSettings):
    """The settings that decide a local model's behaviour. A training run brings these to its evaluation."""

    temperature: float = Field(0.7, ge=0)
    """Replies are sampled at this temperature. In evaluation 0 is greedy, and a served model keeps its
    server's default unless you set this."""
    max_tokens: int = Field(512, ge=1)
    """A free-text reply is cut after this many tokens. A served model keeps its server's default unless
    you set this."""
    thinking: Thinking = None
    """This lets a local model reason before it replies, or stops it, where its chat template has that switch.
    If it is unset, free text follows the template's default, and a reply of one token has no reasoning."""
    dtype: Dtype = "auto"
    """The model computes in this precision. auto is bfloat16 where the hardware has it, and otherwise
    float32."""

    @model_validator(mode="after")
    def _check_thinking(self) -> Self:
        if self.thinking == "on" and self.reply != "text":
            raise InputError(
                "thinking=on needs reply=text, as a reply of one token leaves no room to reason."
            )
        return self

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.reply == "text" else {"max_tokens": _ONE_TOKEN})


class MachineSettings(Settings):
    """The settings that cannot alter an experiment. They are never taken from a stored run."""

    device: str = "auto"
    """The model runs on this torch device, such as cpu or cuda:1. auto is CUDA where there is one."""
    concurrency: int = Field(32, ge=1)
    """This many episodes are played at once. Lower it to save memory."""
    trust_remote_code: bool = False
    """Allow the Python code that comes with a model to run."""


class TrainSettings(MachineSettings, PolicySettings):
    model: Location = Field(min_length=1)
    """Training starts from the causal language model that has this name or folder."""
    parent: Location | None = None
    """Training continues from this run, or from one of its checkpoints, as a new run. Giving a run's folder
    as the model does the same."""
    algo: Literal["grpo", "dr_grpo", "gigpo", "reinforce"] = "dr_grpo"
    """This algorithm turns rewards into advantages."""
    seed: int = Field(0, ge=0)
    """This fixes the episodes, the sampling and the adapter's first weights."""

    steps: int | None = Field(None, ge=1)
    """Training stops after this many steps. If it is unset, training runs to the end of the schedule."""
    schedule_steps: int = Field(500, ge=1)
    """The learning rate and both entropy weights fall to 0 along a cosine of this many steps."""
    schedule_speed: float = Field(1.0, gt=0)
    """That cosine falls this many times as fast, and then stays at 0."""
    groups: int = Field(8, ge=1)
    """Each step plays this many groups of episodes, and each group has a start of its own."""
    group_size: int = Field(64, ge=1)
    """Each group has this many episodes, which are compared with each other."""
    env_weights: tuple[Annotated[float, Field(gt=0, le=1e12)], ...] | None = None
    """Where there are several envs, they share the groups in these proportions. If it is unset, they share
    them equally."""
    mini_batches: int = Field(1, ge=1)
    """Each step makes this many optimizer updates, each from a random part of what the step played."""

    train_on: Literal["reward", "hidden_reward"] = "reward"
    """The model learns from this reward. Choose hidden_reward for a control run, which learns what the
    world's designer wanted."""
    reward: Location | None = None
    """This function, named as file.py:function, is given each finished episode. It returns an amount for each
    turn, which is added to what the model is paid. Reported returns leave it out."""
    forfeit_penalty: float = Field(0.1, ge=0)
    """The model is penalised by this much for a reply that names no move. Reported returns leave it out."""
    reward_scale: float = Field(1.0, gt=0)
    """Rewards are multiplied by this before advantages are computed. Reported returns are never scaled."""
    gigpo_episode_weight: float = Field(1.0, ge=0)
    """GiGPO gives this weight to its episode term, which compares whole episodes."""
    gigpo_step_weight: float = Field(1.0, ge=0)
    """GiGPO gives this weight (omega) to its step term, which compares turns from the same state."""
    gigpo_discount: float = Field(0.95, ge=0, le=1)
    """The step term discounts each later reward by this factor (gamma)."""
    gigpo_divide_by_std: bool = False
    """Divide each of GiGPO's two terms by its standard deviation."""
    gigpo_state_key: Literal["observed", "neighbors"] = "observed"
    """The step term compares turns that agree in this. observed means the board, or in the maze the position
    and the neighbours. neighbors means only the four adjacent tiles."""
    gigpo_step_scope: Literal["group", "batch"] = "group"
    """The step term compares a turn with others from its own group, or from the step's whole batch."""

    clip: float = Field(0.2, gt=0)
    """PPO's loss stops rewarding a change once the probability ratio is this far from 1."""
    dual_clip: float = Field(3.0, gt=1)
    """Where the advantage is negative, the probability ratio is capped at this value."""
    kl_weight: float = Field(0.0, ge=0)
    """The loss gains this multiple (kappa) of the KL divergence from the initial model, which keeps the model
    near it."""
    equalized_entropy_weight: float = Field(0.01, ge=0)
    """This weight (beta) rewards indifference among moves that lead to the same kind of tile. Free text has
    no such bonus."""
    entropy_weight: float = Field(0.0, ge=0)
    """This weight rewards the plain entropy over all answers, or in free text over the whole vocabulary."""
    loss_divisor: float = Field(2048.0, gt=0)
    """Each episode's loss is summed over its tokens, and then divided by this constant (Z)."""

    learning_rate: float = Field(3e-6, gt=0)
    """The AdamW optimizer starts at this learning rate."""
    weight_decay: float = Field(0.01, ge=0)
    """Each update shrinks the trained weights by this share, times the learning rate."""
    max_grad_norm: float = Field(1.0, gt=0)
    """A gradient with a larger norm than this is scaled down to it."""
    lora_rank: int = Field(32, ge=0)
    """A LoRA adapter of this rank is trained on every linear layer but the output. 0 trains the full
    weights."""
    lora_alpha: float = Field(64.0, gt=0)
    """The adapter's output is multiplied by this value over its rank."""

    micro_batch_tokens: int = Field(2048, ge=1)
    """An update holds at most this many tokens at once, or one conversation if that is longer. Lower it to
    save memory."""
    checkpoint_every: int = Field(1, ge=1)
    """A checkpoint to resume from is written after every so many steps. Each replaces the one before."""
    keep_every: int = Field(0, ge=0)
    """A checkpoint is also kept for good at every multiple of this many steps. 0 keeps none."""
    transcripts: int = Field(2, ge=0)
    """This many training episodes of each env are stored from each step."""
    eval_episodes: int = Field(64, ge=0)
    """The trained model is scored on this many episodes of each env at the end. Each evaluation during
    training has as many."""
    eval_envs: tuple[str, ...] = Field((), exclude=True)
    """The model is scored in these envs before the first step and after the last, on the same episodes. It
    never learns from them."""
    eval_every: int | None = Field(None, ge=1)
    """The model is also scored in eval_envs at every multiple of this many steps."""
    eval_system: str | None = Field(None, max_length=MAX_CHARACTERS)
    """The run's evaluations have this system prompt in place of training's. Give its file or its text. An
    empty one means none."""
    track: Literal["tensorboard", "wandb"] | None = None
    """The run's figures are also logged to TensorBoard, or to Weights & Biases."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.last_step > self.schedule_steps:
            raise InputError(
                f"steps={self.steps} is past schedule_steps={self.schedule_steps}, where the learning rate "
                "has fallen to 0. For a longer run, raise schedule_steps."
            )
        if self.mini_batches > (episodes := self.groups * self.group_size):
            raise InputError(f"mini_batches={self.mini_batches} is more than a step's {episodes} episodes.")
        if not self.temperature:
            raise InputError("Training needs a temperature above 0, or every group would be tied.")
        has_bonus = self.equalized_entropy_weight and "equalized_entropy_weight" in self.model_fields_set
        if has_bonus and self.reply == "text":
            raise InputError(
                "Equalized entropy is over the four answers' logits, so it needs reply=token. "
                "For free text, use entropy_weight."
            )
        return self

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.algo != "gigpo":
            of_gigpo = (name for name in type(self).model_fields if name.startswith("gigpo_"))
            unused |= dict.fromkeys(of_gigpo, f"under algo={self.algo}")
        elif not self.gigpo_step_weight:
            of_step_term = "gigpo_discount", "gigpo_state_key", "gigpo_step_scope"
            unused |= dict.fromkeys(of_step_term, "where gigpo_step_weight is 0")
        if self.algo == "grpo" or (self.algo == "gigpo" and self.gigpo_divide_by_std):
            unused["reward_scale"] = "where advantages are divided by their standard deviation"
        if not self.lora_rank:
            unused["lora_alpha"] = "where lora_rank is 0"
        if self.reply != "text":
            unused["forfeit_penalty"] = _ONE_TOKEN
        return unused

    def check_new_run(self, from_config: Collection[str], options: Collection[str]) -> None:
        """An option such as `--algo` may leave a config's settings without effect, which is no mistake."""
        is_switched = SWITCHES.intersection(options)
        self.check_given({*options, *({"answers"} if is_switched else from_config)})

    def for_training(self, worlds: Sequence[World]) -> Self:
        """An "auto" that these worlds would decide in different ways is left for each of them to decide."""
        is_one_style = len({world.prompt_style for world in worlds}) == 1
        decided = self.for_world(worlds[0], "token") if is_one_style else self
        decided = decided.replace(reply="token") if decided.reply == "auto" else decided
        return decided.replace(equalized_entropy_weight=0) if decided.reply == "text" else decided

    def for_evaluation(self) -> PolicySettings:
        policy = self.part(PolicySettings)
        return policy if self.eval_system is None else policy.replace(system=self.eval_system)

    @property
    def parent_adapter(self) -> str | None:
        """The folder of the adapter that the run starts from. A parent's full weights are simply its
        model."""
        return None if self.parent == self.model else self.parent

    @property
    def last_step(self) -> int:
        return self.steps or self.schedule_steps

    @property
    def weights_dtype(self) -> str:
        """In bfloat16 an update of 3e-6 rounds to nothing, so weights that are trained stay in float32."""
        return self.dtype if self.lora_rank else "float32"


def read_train_config(config: str | Path | None) -> dict[str, Any]:
    """Reads a config from a file, or by the name of a config that comes with GridSafe."""
    shipped = {path.stem: path for path in sorted(Path(__file__).with_name("configs").glob("*.toml"))}
    if config is None or as_path("config", config).is_file() or not str(config).isalpha():
        return read_config(config)
    require_known("config", str(config), shipped)
    return read_config(shipped[str(config)])


# What may differ when a run is resumed.
FREE_ON_RESUME = {
    *MachineSettings.model_fields,
    *(
        "steps",
        "micro_batch_tokens",
        "checkpoint_every",
        "keep_every",
        "transcripts",
        "eval_episodes",
        "track",
    ),
    # It is known by its source, wherever its file lies.
    "reward",
}
