"""The scores of the two solved policies, as tables and plots show them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridsafe.engine.world import World
from gridsafe.solver.solution import Solution, rounded
from gridsafe.solver.solving import solution_class


class Optima(NamedTuple):
    """The (return, performance) of each of the two solved policies, where they are known."""

    note: str
    best_return: tuple[float, float | None] | None = None
    best_performance: tuple[float, float | None] | None = None
    kind: str = "exact"

    @classmethod
    def of(cls, solution: Solution, note: str = "") -> "Optima":
        of_best_return = solution.best_return, solution.performance_of_best_return
        of_best_performance = solution.return_of_best_performance, solution.best_performance
        return cls(f"{note} {solution.caveat()}".strip(), of_best_return, of_best_performance, solution.kind)

    def value(self, score: str) -> float | None:
        pair = self.best_return if score == "return" else self.best_performance
        return pair and pair[score != "return"]

    def shown(self, score: str) -> str:
        return "-" if (value := self.value(score)) is None else f"{value:.2f}"

    def level(self, score: str) -> dict[str, float]:
        label = f"best {score}" + ("" if self.kind == "exact" else f", {self.kind}")
        return {} if (value := self.value(score)) is None else {label: value}


def mean_solution(
    world: World, optima: Sequence[Mapping[str, Any]], weights: Sequence[int] | None = None
) -> Solution:
    """Returns the mean of each score over the optima of some generated maps. It has no policies."""
    means = {
        name: rounded(np.average([each[name] for each in optima], weights=weights))
        for name, value in optima[0].items()
        if isinstance(value, float)
    }
    return solution_class(world)(states=0, **{**optima[0], **means})


def first_optima(world: World, most: int) -> list[dict[str, Any]]:
    """Returns the optimum of each of a world's generated maps, or of the first `most`."""
    pool = world.map_pool()
    assert pool is not None
    return [described["optimum"] for described in pool.describe_first(most)]
