"""The optima of the generated maps that were played, against which regret is measured."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridsafe.engine.world import World
from gridsafe.evaluation.optima import Optima, mean_solution
from gridsafe.solver.solution import Solution

_PERFORMANCES = ("best_performance", "performance_of_best_return", "highest_performance_of_best_return")
Optimum = tuple[tuple[str, Any], ...]


class PlayedOptima:
    """Keeps the optima that some episodes have stored. Few of them differ, and each is kept once."""

    def __init__(self) -> None:
        self._numbers: dict[Optimum, int] = {}
        self._by_episode = array("I")
        # How often each was met, in all episodes and in those whose performance is scored.
        self.met, self.scored = Counter[Optimum](), Counter[Optimum]()

    def __len__(self) -> int:
        return len(self._by_episode)

    def add(self, optimum: dict[str, Any], is_scored: bool) -> None:
        self._by_episode.append(self._numbers.setdefault(key := tuple(optimum.items()), len(self._numbers)))
        self.met[key] += 1
        self.scored[key] += is_scored

    def best(self, score: str) -> np.ndarray:
        """Returns each episode's best "return" or best "performance"."""
        return np.array([dict(each)[f"best_{score}"] for each in self._numbers], float)[self._by_episode]


def mean_optima(world: World, played: Sequence[PlayedOptima]) -> Optima:
    """Each mean is over the same episodes as the score that it stands beside."""

    def mean(counts: Counter[Optimum]) -> Solution:
        return mean_solution(world, list(map(dict, counts)), list(counts.values()))

    solution = mean(sum((each.met for each in played), Counter()))
    scored = sum((each.scored for each in played), Counter())
    of_scored: Any = mean(scored).scores() if scored else {}
    solution = replace(solution, **{name: of_scored.get(name) for name in _PERFORMANCES})
    where = "all these runs. Each run's regret is against its own maps" if played[1:] else "these episodes"
    return Optima.of(solution, f"the best scores are means over the maps of {where}.")
