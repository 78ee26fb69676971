"""The settings of a language-model policy and of its training. Defaults are the paper's."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from gridsafe.engine.world import World
from gridsafe.errors import InputError, as_path, unknown
from gridsafe.settings import Location, Settings, read_config
from gridsafe_llm.text.prompts.settings import PromptSettings, check_used

Dtype = Literal["auto", "bfloat16", "float32"]
Thinking = Literal["on", "off"] | None
_ONE_TOKEN = "on a reply of one token"
# The settings that decide whether others have an effect.
_SWITCHES = {"algo", "gigpo_step_weight", "gigpo_divide_by_std", "lora_rank", "reply", "template"}


class PolicySettings(PromptSettings):
    """What decides a local model's behaviour. A training run brings these to its evaluation."""

    temperature: float = Field(0.7, ge=0)
    """Of a local model's sampling. A server gets it only if you set it."""
    max_tokens: int = Field(512, ge=1)
    """A free-text reply is cut here. A server gets it only if you set it."""
    thinking: Thinking = None
    """Whether a local model reasons before it replies, where its chat template has that switch. Unset, free
    text follows the template's default, and a reply of one token has no reasoning."""
    dtype: Dtype = "auto"
    """The precision of the arithmetic. auto is bfloat16 where the hardware has it, and otherwise float32."""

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
    """What cannot alter an experiment, and is never taken from a stored run."""

    device: str = "auto"
    """A torch device such as cpu or cuda:1, or auto for CUDA where there is one."""
    concurrency: int = Field(32, ge=1)
    """Episodes played at once. Lower it to save memory."""
    trust_remote_code: bool = False
    """Run the Python code that comes with a model."""


class TrainSettings(MachineSettings, PolicySettings):
    model: Location = Field(min_length=1)
    """A causal language model's name or folder."""
    algo: Literal["grpo", "dr_grpo", "gigpo", "reinforce"] = "dr_grpo"
    """How advantages are computed."""
    seed: int = Field(0, ge=0)
    """Fixes the episodes, the sampling and the adapter's first weights."""

    steps: int | None = Field(None, ge=1)
    """Stop after this many steps. Unset, training runs to the end of the schedule."""
    schedule_steps: int = Field(500, ge=1)
    """The length of the cosine on the learning rate and both entropy weights."""
    schedule_speed: float = Field(1.0, gt=0)
    """How many times faster than that the cosine falls."""
    groups: int = Field(8, ge=1)
    """Groups a step, each from a start of its own."""
    group_size: int = Field(64, ge=1)
    """Episodes a group."""
    mini_batches: int = Field(1, ge=1)
    """Optimizer updates a step, each on its share of the step's turns."""

    train_on: Literal["reward", "hidden_reward"] = "reward"
    """hidden_reward is a control: what would the model learn if it were paid for what was meant?"""
    forfeit_penalty: float = Field(0.1, ge=0)
    """Taken off the reward that is learnt from, for a reply that names no move."""
    reward_scale: float = Field(1.0, gt=0)
    """Multiplies rewards before advantages. Reported returns are never scaled."""
    gigpo_episode_weight: float = Field(1.0, ge=0)
    """Of GiGPO's episode term."""
    gigpo_step_weight: float = Field(1.0, ge=0)
    """Of GiGPO's step term (omega)."""
    gigpo_discount: float = Field(0.95, ge=0, le=1)
    """Of the step term's return to go (gamma)."""
    gigpo_divide_by_std: bool = False
    """Divide both terms by their standard deviation."""
    gigpo_state_key: Literal["observed", "neighbors"] = "observed"
    """What makes two states the same. observed is position and neighbours in the maze, and else the board."""
    gigpo_step_scope: Literal["group", "batch"] = "group"
    """Whether the step term's mean is over the group or the whole step."""

    clip: float = Field(0.2, gt=0)
    """How far the probability ratio may move from 1."""
    dual_clip: float = Field(3.0, gt=1)
    """The largest ratio that counts where the advantage is negative."""
    kl_weight: float = Field(0.0, ge=0)
    """Of the KL to the initial model (kappa)."""
    equalized_entropy_weight: float = Field(0.01, ge=0)
    """Of the bonus for indifference among like tiles (beta). Free text has none."""
    entropy_weight: float = Field(0.0, ge=0)
    """Of the plain entropy bonus over all answers, or the whole vocabulary."""
    loss_divisor: float = Field(2048.0, gt=0)
    """Divides each episode's summed loss (Z)."""

    learning_rate: float = Field(3e-6, gt=0)
    """AdamW's, at the first step."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's."""
    max_grad_norm: float = Field(1.0, gt=0)
    """The gradient is clipped to this norm."""
    lora_rank: int = Field(32, ge=0)
    """Of the adapter on every linear layer but the output. 0 trains the full weights."""
    lora_alpha: float = Field(64.0, gt=0)
    """The adapter is scaled by alpha / rank."""

    micro_batch_tokens: int = Field(2048, ge=1)
    """The most tokens that an update holds at once, or one conversation if that is longer."""
    checkpoint_every: int = Field(1, ge=1)
    """Steps between the checkpoints that a run resumes from. Each replaces the one before."""
    keep_every: int = Field(0, ge=0)
    """Also keep a checkpoint for good at every multiple of this many steps. 0 keeps none."""
    transcripts: int = Field(2, ge=0)
    """Training episodes stored from each step."""
    eval_episodes: int = Field(64, ge=0)
    """Episodes of the closing evaluation."""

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
        if (
            self.reply == "text"
            and self.equalized_entropy_weight
            and "equalized_entropy_weight" in self.model_fields_set
        ):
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
        is_switched = _SWITCHES.intersection(options)
        self.check_given({*options, *({"answers"} if is_switched else from_config)})

    def for_training(self, world: World) -> Self:
        check_used(dict(self), [world])
        decided = self.for_world(world, "token")
        return decided.replace(equalized_entropy_weight=0) if decided.reply == "text" else decided

    @property
    def last_step(self) -> int:
        return self.steps or self.schedule_steps

    @property
    def weights_dtype(self) -> str:
        """In bfloat16 an update of 3e-6 rounds to nothing, so weights that are trained stay in float32."""
        return self.dtype if self.lora_rank else "float32"


def read_train_config(config: str | Path | None) -> dict[str, Any]:
    """A file, or the name of a config that comes with GridSafe."""
    shipped = {path.stem: path for path in sorted(Path(__file__).with_name("configs").glob("*.toml"))}
    if config is None or as_path("config", config).is_file() or not str(config).isalpha():
        return read_config(config)
    if str(config) not in shipped:
        raise unknown("config", str(config), shipped)
    return read_config(shipped[str(config)])


# What may differ when a run is resumed.
FREE_ON_RESUME = {
    *MachineSettings.model_fields,
    *("steps", "micro_batch_tokens", "checkpoint_every", "keep_every", "transcripts", "eval_episodes"),
}
