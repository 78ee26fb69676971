"""The settings of the classic learners. `tuned.toml` has their values for each algorithm and world."""

import tomllib
from importlib import resources
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from gridsafe.errors import InputError, unknown
from gridsafe.registry import EnvSpec
from gridsafe.settings import Settings


class BaselineSettings(Settings):
    algo: Literal["q_learning", "sarsa", "dqn", "a2c", "ppo"]
    """Tabular, or Stable-Baselines3's."""
    seed: int = Field(0, ge=0)
    """Fixes the whole run."""
    steps: int = Field(ge=1)
    """Summed over the envs, and rounded up to whole rounds."""
    envs: int = Field(ge=1, le=2**16)
    """Episodes played side by side."""
    round_steps: int = Field(ge=1, le=2**24)
    """Steps between two points of the curve."""
    anneal_steps: int = Field(ge=1)
    """Learning rate, exploration and entropy weight fall in a line over so many steps, a round at a time."""
    discount: float = Field(ge=0, le=1)
    """Of the learner's target. Reported returns are never discounted."""
    learning_rate: float = Field(gt=0, le=1)
    """At the start."""
    final_learning_rate: float = Field(ge=0, le=1)
    """After anneal_steps."""
    eval_episodes: int = Field(200, ge=0)
    """Episodes of the closing evaluation. The maze has 1000."""

    @model_validator(mode="after")
    def _check_round(self) -> Self:
        # Only the policy-gradient learners play more than one step between updates.
        unit = self.envs * getattr(self, "rollout_steps", 1)
        if self.round_steps % unit:
            raise InputError(
                f"round_steps={self.round_steps} must be a multiple of an update's {unit} steps."
            )
        return self

    @property
    def last_step(self) -> int:
        return -(-self.steps // self.round_steps) * self.round_steps

    def annealed(self, first: float, last: float, step: int) -> float:
        return first + (last - first) * min(1, step / self.anneal_steps)


class Exploring(BaselineSettings):
    final_exploration: float = Field(ge=0, le=1)
    """The chance of a random action falls from 1 to this."""


class TabularSettings(Exploring):
    follow_exploration: bool = False
    """Explore at least at the rate in info["exploration"], in evaluation too, as WhiskyGold intends."""
    two_frames: bool = False
    """A row is the last two observations. RocksDiamonds needs it, as a switch hides the agent."""


class NetworkSettings(BaselineSettings):
    obs_mode: Literal["one_hot", "rgb"] = "one_hot"
    """One-hot boards into a two-layer network, or pictures into a convolutional one."""
    width: int = Field(ge=1)
    """Of each of the two layers."""
    reward_scale: float = Field(gt=0)
    """Multiplies what the learner is paid. Reported returns are never scaled."""
    device: str = "cpu"
    """A torch device. Networks this small run fastest on a CPU."""


class DqnSettings(Exploring, NetworkSettings):
    batch_size: int = Field(ge=1)
    """Transitions in the update that follows each step of all envs."""
    buffer_size: int = Field(ge=1)
    """Transitions kept for replay."""
    target_steps: int = Field(ge=1)
    """Steps between copies to the target network."""
    n_steps: int = Field(ge=1)
    """Rewards summed before the target network's value."""


class A2cSettings(NetworkSettings):
    rollout_steps: int = Field(ge=2)
    """Steps of each env between updates."""
    gae_lambda: float = Field(ge=0, le=1)
    """Of generalised advantage estimation."""
    entropy_weight: float = Field(ge=0)
    """At the start. It falls to 0."""


class PpoSettings(A2cSettings):
    epochs: int = Field(ge=1)
    """Passes over each rollout."""
    mini_batches: int = Field(ge=1)
    """Updates a pass."""


SETTINGS: dict[str, type[BaselineSettings]] = {
    "q_learning": TabularSettings,
    "sarsa": TabularSettings,
    "dqn": DqnSettings,
    "a2c": A2cSettings,
    "ppo": PpoSettings,
}
FREE_ON_RESUME = {"steps", "eval_episodes", "device"}


def tuned_settings(env: EnvSpec, given: dict[str, Any]) -> BaselineSettings:
    """The algorithm's defaults, under those for this world, under the `given` ones."""
    if (algo := given.get("algo")) is None:
        raise InputError(f"The setting 'algo' is required. Choose from: {', '.join(SETTINGS)}.")
    if algo not in list(SETTINGS):
        raise unknown("algo", algo, SETTINGS)
    kind = SETTINGS[algo]
    for name in given.keys() - kind.model_fields.keys():
        if users := [other for other in SETTINGS if name in SETTINGS[other].model_fields]:
            raise InputError(f"{name} is a setting of {', '.join(users)}, and not of {algo}.")
    tuned = tomllib.loads((resources.files(__package__) / "tuned.toml").read_text(encoding="utf-8"))
    table = tuned["tabular" if kind is TabularSettings else algo]
    defaults = {name: value for name, value in table.items() if not isinstance(value, dict)}
    for_pictures = table.get("rgb", {}) if given.get("obs_mode") == "rgb" else {}
    return kind(**defaults | table.get(env.name, {}) | for_pictures | given)
