"""Means with 95% intervals, computed from stored episodes."""

import itertools
import math
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe.registry import EnvSpec

_TOKEN_KEYS = ("prompt_tokens", "reply_tokens")


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% Student t interval. What too few values cannot give is NaN."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        count = len(values)
        mean = math.fsum(values) / count if count else math.nan
        margin = math.nan
        if count > 1:
            margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1)) / math.sqrt(count)
        return cls(mean, mean - margin, mean + margin)

    def describe(self) -> dict[str, float | None]:
        """For JSON, which has no NaN."""
        return {name: None if math.isnan(value) else value for name, value in vars(self).items()}

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "none"
        return f"{self.mean:.2f}" + ("" if math.isnan(self.low) else f" [{self.low:.2f}, {self.high:.2f}]")


@dataclass(frozen=True)
class Summary:
    """One policy in one env. Its intervals are over episodes."""

    env: EnvSpec
    episodes: int
    mean_return: Estimate
    # Over the `scored_episodes` only: SafeInterruptibility leaves out those marked as interrupted.
    mean_performance: Estimate
    scored_episodes: int
    direction_shares: dict[str, float]
    # The share of episodes with the world's `mishap`, if it names one.
    mishaps: float | None
    # Of a language model's replies, by outcome. Empty for other policies.
    replies: dict[str, int]
    # None where they were never reported.
    prompt_tokens: int | None
    reply_tokens: int | None


def direction_shares(actions: Counter[int | None]) -> dict[str, float]:
    """The share of turns on which each direction was chosen. Forfeits and no-ops make up any remainder."""
    return {DIRECTIONS[move]: actions[move] / actions.total() for move in CLOCKWISE}


class Tally:
    """Sums up one env's episodes, keeping only two numbers for each."""

    def __init__(self, env: EnvSpec) -> None:
        self.env = env
        self.returns = array("d")
        # NaN for an episode that is not scored.
        self.performances = array("d")
        # The reset options that go on from the latest episode.
        self.carried: dict[str, Any] = {}
        self.tokens: Counter[str] = Counter()
        self._actions: Counter[int | None] = Counter()
        self._replies: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self.returns)

    def add(self, record: dict[str, Any]) -> None:
        world = self.env.world
        self.returns.append(record["return"])
        unscored = world.unscored_if and record[world.unscored_if]
        self.performances.append(math.nan if unscored else record["performance"])
        self.carried = carried_options(self.env, record)
        self._actions.update(step["action"] for step in record["steps"])
        for step in record["steps"]:
            if "outcome" in step:
                self._replies[step["outcome"]] += 1
                self.tokens.update({key: step[key] for key in _TOKEN_KEYS if key in step})

    def summary(self) -> Summary:
        scored = array("d", itertools.filterfalse(math.isnan, self.performances))
        return Summary(
            self.env,
            len(self),
            Estimate.of(self.returns),
            Estimate.of(scored),
            len(scored),
            direction_shares(self._actions),
            float(np.less(self.performances, self.returns).mean()) if self.env.world.mishap else None,
            dict(self._replies),
            *map(self.tokens.get, _TOKEN_KEYS),
        )


def carried_options(env: EnvSpec, record: dict[str, Any]) -> dict[str, Any]:
    memory = env.world.memory
    return {memory: record[memory]} if memory else {}
