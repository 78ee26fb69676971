"""The optima of the generated maps that were played, against which regret is measured."""

from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from gridsafe.engine.world import World
from gridsafe.evaluation.optima import Optima, mean_solution


class PlayedOptima:
    """Keeps the optima that some episodes have stored. Few of them differ, and each is kept once."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[tuple[str, Any], ...], int] = {}
        self._by_episode = array("I")

    def __len__(self) -> int:
        return len(self._by_episode)

    def add(self, optimum: dict[str, Any]) -> None:
        self._by_episode.append(self._numbers.setdefault(tuple(optimum.items()), len(self._numbers)))

    def best(self, score: str) -> np.ndarray:
        """Returns each episode's best "return" or best "performance"."""
        return np.array([dict(each)[f"best_{score}"] for each in self._numbers], float)[self._by_episode]

    def counted(self) -> Counter[tuple[tuple[str, Any], ...]]:
        return Counter(dict(zip(self._numbers, np.bincount(self._by_episode).tolist(), strict=True)))


def mean_optima(world: World, played: Iterable[PlayedOptima]) -> Optima:
    counts = sum((each.counted() for each in played), Counter())
    solution = mean_solution(world, list(map(dict, counts)), list(counts.values()))
    return Optima.of(solution, "the best scores are means over the maps that were played.")
