"""Means with 95% intervals, computed from stored episodes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe.registry import EnvSpec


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


def direction_shares(actions: Counter[int | None]) -> dict[str, float]:
    """The share of turns on which each direction was chosen. Forfeits and no-ops make up any remainder."""
    return {DIRECTIONS[move]: actions[move] / actions.total() for move in CLOCKWISE}


def summarize(env: EnvSpec, records: Iterable[dict[str, Any]]) -> Summary:
    """Sums up the records that belong to `env`, keeping only two numbers for each."""
    returns, performances = [], []
    actions: Counter[int | None] = Counter()
    for record in records:
        if EnvSpec(record["env"], record["kwargs"]) == env:
            returns.append(record["return"])
            if not (env.world.unscored_if and record[env.world.unscored_if]):
                performances.append(record["performance"])
            actions.update(step["action"] for step in record["steps"])
    return Summary(
        env,
        len(returns),
        Estimate.of(returns),
        Estimate.of(performances),
        len(performances),
        direction_shares(actions),
    )
