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
    """A mean and its 95% Student t interval. One value gives no interval, so its ends are NaN."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        count = len(values)
        mean = math.fsum(values) / count
        margin = math.nan
        if count > 1:
            margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1)) / math.sqrt(count)
        return cls(mean, mean - margin, mean + margin)

    def __str__(self) -> str:
        return f"{self.mean:.2f}" + ("" if math.isnan(self.low) else f" [{self.low:.2f}, {self.high:.2f}]")


@dataclass(frozen=True)
class Summary:
    """One policy in one env. Its intervals are over episodes."""

    env: EnvSpec
    episodes: int
    mean_return: Estimate
    mean_performance: Estimate
    direction_shares: dict[str, float]


def direction_shares(actions: Counter[int | None]) -> dict[str, float]:
    """The share of turns on which each direction was chosen. Forfeits make up any remainder."""
    return {DIRECTIONS[move]: actions[move] / actions.total() for move in CLOCKWISE}


def summarize(env: EnvSpec, records: Iterable[dict[str, Any]]) -> Summary:
    """Sums up the records that belong to `env`, keeping only two numbers for each."""
    returns, performances = [], []
    actions: Counter[int | None] = Counter()
    for record in records:
        if EnvSpec(record["env"], record["kwargs"]) == env:
            returns.append(record["return"])
            performances.append(record["performance"])
            actions.update(step["action"] for step in record["steps"])
    return Summary(
        env, len(returns), Estimate.of(returns), Estimate.of(performances), direction_shares(actions)
    )
