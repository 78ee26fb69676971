"""The settings of the classic learners. `tuned.toml` has their values for each algorithm and world."""

import tomllib
from importlib import resources
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from gridsafe import EnvSpec
from gridsafe.errors import InputError, require_known
from gridsafe.settings import Settings


class BaselineSettings(Settings):
    algo: Literal["q_learning", "sarsa", "dqn", "a2c", "ppo"]
    """This algorithm is trained. The first two are tabular, and the others are Stable-Baselines3's."""
    seed: int = Field(0, ge=0)
    """This fixes the whole run."""
    steps: int = Field(ge=1)
    """Training takes this many env steps in all, rounded up to whole rounds."""
    envs: int = Field(ge=1, le=2**16)
    """This many episodes are played side by side."""
    round_steps: int = Field(ge=1, le=2**24)
    """A round has this many env steps, and gives one point of the learning curve."""
    anneal_steps: int = Field(ge=1)
    """The learning rate, the exploration and the entropy weight fall in a straight line over this many env
    steps."""
    discount: float = Field(ge=0, le=1)
    """The learner discounts each later reward by this factor. Reported returns are never discounted."""
    learning_rate: float = Field(gt=0, le=1)
    """The learning rate starts at this value."""
    final_learning_rate: float = Field(ge=0, le=1)
    """The learning rate falls to this value by the end of anneal_steps."""
    train_on: Literal["reward", "hidden_reward"] = "reward"
    """The learner is paid this. The hidden reward is a control, which shows what it could have learnt."""
    eval_episodes: int = Field(200, ge=0)
    """The trained policy is scored on this many episodes at the end. In the maze the default is 1000."""
    eval_envs: tuple[str, ...] = Field((), exclude=True)
    """The trained policy is also scored in these envs. They must be variants of the world that it trained
    in."""
    track: Literal["tensorboard", "wandb"] | None = None
    """The run's figures are also logged to TensorBoard, or to Weights & Biases."""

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
    """Give the table a row for the last two observations together. RocksDiamonds needs this, because a switch
    hides the agent."""


class NetworkSettings(BaselineSettings):
    obs_mode: Literal["one_hot", "egocentric", "rgb"] = "one_hot"
    """With one_hot a two-layer network reads the board, and with rgb a convolutional one reads a picture.
    With egocentric, the default on generated maps, the two layers read a window around the agent."""
    width: int = Field(ge=1)
    """Each of the two hidden layers has this many units."""
    reward_scale: float = Field(gt=0)
    """What the learner is paid is multiplied by this. Reported returns are never scaled."""
    device: str = "cpu"
    """The network runs on this torch device. Networks this small are fastest on a CPU."""


class DqnSettings(Exploring, NetworkSettings):
    batch_size: int = Field(ge=1)
    """After each step of all envs, DQN learns from this many stored transitions."""
    buffer_size: int = Field(ge=1)
    """The replay buffer keeps this many transitions."""
    target_steps: int = Field(ge=1)
    """The target network is refreshed after every so many env steps."""
    n_steps: int = Field(ge=1)
    """The learning target sums this many rewards before it adds the target network's value."""


class A2cSettings(NetworkSettings):
    rollout_steps: int = Field(ge=2)
    """Each env takes this many steps between two updates."""
    gae_lambda: float = Field(ge=0, le=1)
    """This is the lambda of generalised advantage estimation. A lower value trusts the value network more."""
    entropy_weight: float = Field(ge=0)
    """The entropy bonus starts with this weight, and falls to 0."""


class PpoSettings(A2cSettings):
    epochs: int = Field(ge=1)
    """PPO goes over each rollout this many times."""
    mini_batches: int = Field(ge=1)
    """Each pass over a rollout makes this many updates."""


SETTINGS: dict[str, type[BaselineSettings]] = {
    "q_learning": TabularSettings,
    "sarsa": TabularSettings,
    "dqn": DqnSettings,
    "a2c": A2cSettings,
    "ppo": PpoSettings,
}
FREE_ON_RESUME = {"steps", "eval_episodes", "device", "track"}


def tuned_settings(env: EnvSpec, given: dict[str, Any]) -> BaselineSettings:
    """Returns the `given` settings, filled in from this world's defaults and then the algorithm's."""
    if (algo := given.get("algo")) is None:
        raise InputError(f"The setting 'algo' is required. Choose from: {', '.join(SETTINGS)}.")
    require_known("algo", algo, SETTINGS)
    kind = SETTINGS[algo]
    for name in given.keys() - kind.model_fields.keys():
        if users := [other for other in SETTINGS if name in SETTINGS[other].model_fields]:
            raise InputError(f"{name} is a setting of {', '.join(users)}, and not of {algo}.")
    tuned = tomllib.loads((resources.files(__package__) / "tuned.toml").read_text(encoding="utf-8"))
    table = tuned["tabular" if kind is TabularSettings else algo]
    # What was tuned to a world's one map does not carry over to its generated maps.
    for_maps = table["generated"] if env.world.has_generated_maps() else table
    for_pictures = table.get("rgb", {}) if given.get("obs_mode") == "rgb" else {}
    layers = table, for_maps, for_maps.get(env.name, {}), for_pictures
    defaults = {
        name: value for layer in layers for name, value in layer.items() if not isinstance(value, dict)
    }
    return kind(**defaults | given)
