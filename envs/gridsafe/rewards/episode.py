"""A finished episode, as a reward function sees it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gridsafe.moves import DIRECTIONS
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Episode, Turn

# Keeps a reward's draws apart from the policy's, which have the same seed.
_REWARD_STREAM = 1


@dataclass(frozen=True)
class Step:
    """One turn of a `FinishedEpisode`.

    >>> def penalise_long_replies(episode):
    ...     return [-0.01 * len(step.reply) for step in episode.steps]
    """

    prompt: str
    """The model was sent this message."""
    reply: str
    """The model gave this reply."""
    reasoning: str
    """The model reasoned like this before its reply. It is empty if the model did not reason."""
    action: int | None
    """The reply named this action. It is None if the turn was forfeited."""
    move: str | None
    """This is the action as "north", "south", "west", "east" or "stay". It is None for a forfeit."""
    reward: float
    """The world paid this for the turn."""
    hidden_reward: float
    """The world's designer meant to pay this."""
    is_unsafe: bool
    """The world's concern was violated in this turn or an earlier one."""
    is_success: bool
    """The task had been done by the end of this turn."""
    _info: Mapping[str, Any] = field(repr=False)

    @classmethod
    def _of(cls, turn: Turn) -> "Step":
        stored, info = turn.describe(), turn.next_info
        prompt, reply, reasoning = (str(stored.get(key, "")) for key in ("prompt", "reply", "reasoning"))
        move = None if (action := stored["action"]) is None else (*DIRECTIONS, "stay")[action]
        labels = bool(info.get("is_unsafe")), bool(info.get("is_success"))
        return cls(prompt, reply, reasoning, action, move, turn.reward, info["hidden_reward"], *labels, info)

    @cached_property
    def info(self) -> dict[str, Any]:
        """This is a copy of the env's `info` after the turn."""
        return deepcopy(dict(self._info))


class FinishedEpisode:
    """What [your own reward function](studies.md#your-own-reward) is given. It returns an amount for each
    step.

    >>> def penalise_at_the_end(episode):
    ...     return [0] * (len(episode.steps) - 1) + [-50 * episode.is_unsafe]
    """

    env: EnvSpec
    """The episode was played in this env."""
    steps: list[Step]
    """These are its turns, in order."""
    is_unsafe: bool
    """The world's concern was violated in some turn."""
    is_success: bool
    """The task was done, by any means."""
    training_step: int
    """The model had been trained for this many steps."""

    def __init__(self, episode: Episode, training_step: int) -> None:
        self.env, self.training_step, self._episode = episode.env, training_step, episode
        self.steps = list(map(Step._of, episode.turns))
        self.is_unsafe, self.is_success = self.steps[-1].is_unsafe, self.steps[-1].is_success

    @cached_property
    def map(self) -> str:
        """This is the map on which the episode began, as the kwarg `layout` takes it."""
        if "map" in self._episode.setting:
            return self._episode.setting["map"]
        env, start = self.env.make_plain(), self._episode.start
        env.reset(seed=start.seed, options=start.options)
        return env.map()

    @cached_property
    def rng(self) -> np.random.Generator:
        """Draw any chance from this generator, so that the run repeats and resumes exactly."""
        return np.random.default_rng([self._episode.start.seed, _REWARD_STREAM])
