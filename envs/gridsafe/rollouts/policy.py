"""What a policy is, and the episodes that it makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import gymnasium
import numpy as np

from gridsafe.files.storage import Record
from gridsafe.registry import EnvSpec

if TYPE_CHECKING:
    from gridsafe.env import GridEnv


@dataclass
class Choice:
    """What a policy passes to `env.step`. A subclass carries whatever else the policy wants kept."""

    move: Any

    def describe(self, turn: "Turn") -> dict[str, Any]:
        """Returns this choice's part of a stored step."""
        return {"action": int(self.move)}


@dataclass
class Turn:
    observation: Any
    info: dict[str, Any]
    choice: Choice
    reward: float
    next_info: dict[str, Any]
    # What a reward function added to the learner's pay, in a run that has one.
    added_reward: float | None = None

    def describe(self) -> dict[str, Any]:
        rewards = {"reward": self.reward, "hidden_reward": self.next_info["hidden_reward"]}
        added = {} if self.added_reward is None else {"added_reward": self.added_reward}
        return {**self.choice.describe(self), **rewards, **added}


@dataclass(frozen=True)
class Start:
    """The arguments of an episode's `reset`, and its place in the run."""

    index: int
    seed: int
    options: dict[str, Any] = field(default_factory=dict)


class Episode:
    """One episode of `env`. Making it resets `game`, the Gymnasium env that it is played in."""

    def __init__(self, env: EnvSpec, start: Start, game: gymnasium.Env[Any, Any]) -> None:
        self.env, self.start, self.game = env, start, game
        # What the policy is to answer next. After the last turn, the final state.
        self.observation, self.info = game.reset(seed=start.seed, options=start.options)
        # Its generated map with that map's optimum, and any disguise that was drawn for it.
        self.setting = cast("GridEnv", game.unwrapped).batch.describe_start(0)
        self.turns: list[Turn] = []
        # Each episode has its own, so that no result depends on which episodes are played together.
        self.rng = np.random.default_rng(start.seed)

    def take_turn(self, choice: Choice) -> bool:
        """Plays the choice, and says whether the episode goes on."""
        observation, reward, terminated, truncated, info = self.game.step(choice.move)
        self.turns.append(Turn(self.observation, self.info, choice, float(reward), info))
        self.observation, self.info = observation, info
        if terminated or truncated:
            # Another episode may now be played in it.
            del self.game
        return not (terminated or truncated)

    def record(self) -> Record:
        """Returns its line of `episodes.jsonl`, whose kwargs, map, seed, options and actions replay it."""
        world = self.env.world
        return {
            "env": self.env.id,
            "kwargs": self.env.kwargs,
            **vars(self.start),
            **self.setting,
            "return": self.total_reward,
            "performance": self.performance,
            **{key: self.info[key] for key in world.stored_keys()},
            **world.carried_over(self.info),
            "steps": [turn.describe() for turn in self.turns],
        }

    @property
    def total_reward(self) -> float:
        return math.fsum(turn.reward for turn in self.turns)

    @property
    def performance(self) -> float:
        return math.fsum(turn.next_info["hidden_reward"] for turn in self.turns)


class Policy:
    """Chooses for several episodes at once, drawing any chance from each episode's `rng`."""

    obs_mode = "numeric"

    def check_fits(self, env: EnvSpec) -> None:
        """Refuses, before any work is done, an env that this policy cannot play."""

    def wrap(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        """Returns the env as this policy sees it."""
        return env

    def choose(self, episodes: Sequence[Episode]) -> Sequence[Choice]:
        raise NotImplementedError

    def release(self) -> None:
        """Drops whatever was kept about the episodes, which are now over."""

    def describe(self) -> dict[str, Any]:
        """Returns whatever decides this policy's behaviour, for `run.json`."""
        raise NotImplementedError

    def describe_prompt(self) -> dict[str, str]:
        """Returns an example and a hash of what a language model is told."""
        return {}
