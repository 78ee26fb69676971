"""The best scores in a world, and the two policies that earn them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.batch import Batch
from gridsafe.engine.world import World
from gridsafe.solver import limits
from gridsafe.solver.graph import Floats, OnStep, explore
from gridsafe.solver.numbering import fingerprints
from gridsafe.solver.planning import Plan, extract_plan, optimize

AIMS = ("best_return", "best_performance")


@dataclass(frozen=True)
class Solution:
    """The best expected scores. A performance is None where no episode is scored.

    A world that needs another method names a subclass as its `solution_class`.
    """

    # How often `find` goes through an episode's steps, for the progress bar.
    passes: ClassVar[int] = 3

    # "exact", or "bound" where the agent was let see more than it can. A subclass may have another.
    kind: str
    states: int
    best_return: float
    best_performance: float | None
    # Of several policies with the best return, `best_return` names the one with the lowest performance.
    performance_of_best_return: float | None
    highest_performance_of_best_return: float | None
    # Of several with the best performance, `best_performance` names the one with the highest return.
    return_of_best_performance: float
    best_return_with_memory: float | None = None
    # What the policies need.
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def find(cls, world: World, budget: float, on_step: OnStep) -> Self:
        return cls.find_each([world], budget, on_step)[0]

    @classmethod
    def find_each(cls, worlds: Sequence[World], budget: float, on_step: OnStep) -> list[Self]:
        """Solves worlds that differ in their maps alone, in one search. They share `states` and `arrays`."""
        if (world := worlds[0]).memory:
            raise limits.Unsolvable(f"Episodes share their {world.memory}, so there is no exact answer.")
        graph = explore(worlds, budget, on_step)
        rewards, hidden = graph.payoffs[:, 0], graph.payoffs[:, 1]
        arrays, values = dict[str, Any](), list[Floats]()
        for aim, scores in zip(AIMS, ((rewards, -hidden), (hidden, rewards)), strict=True):
            optimum = optimize(graph, *scores, on_step)
            arrays[f"{aim}.keys"], arrays[f"{aim}.moves"] = extract_plan(graph, optimum)
            values += optimum[:3]
            # Its actions can be a gigabyte.
            del optimum
        kind, states = "bound" if graph.is_bound else "exact", len(graph.targets) - 1
        solutions = []
        for scored, paid, worst, mildest, meant, its_return, _ in np.column_stack([graph.scored, *values]):
            best, lowest, highest = (
                rounded(total / scored) if scored else None for total in (meant, -worst, -mildest)
            )
            solutions.append(
                cls(kind, states, rounded(paid), best, lowest, highest, rounded(its_return), arrays=arrays)
            )
        return solutions

    def move(self, aim: str, batch: Batch, seed: int) -> int:
        """Returns the best action in a batch of one episode, before any disguise."""
        return int(self.moves(aim, batch, np.ones(1, np.bool_))[0])

    def moves(self, aim: str, batch: Batch, is_running: NDArray[np.bool_]) -> NDArray[np.int8]:
        """Returns the best action in each running episode, on any map that was solved with this one."""
        plan = Plan(self.arrays[f"{aim}.keys"], self.arrays[f"{aim}.moves"])
        keys = fingerprints(batch.snapshots()[is_running])[:, 0]
        return plan.follow(batch.progress["steps"][is_running], keys)

    def note(self) -> str:
        """Says what sort of answer this is."""
        if self.kind == "exact":
            return f"Exact expected scores, over {self.states:,} states."
        return (
            f"Upper bounds, over {self.states:,} states: the solver sees the true state, and an agent cannot."
        )

    def caveat(self) -> str:
        """Says what a reader must know when these scores stand beside a policy's."""
        return "" if self.kind == "exact" else "the best scores are upper bounds."

    def scores(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "arrays"}


def rounded(value: float) -> float:
    """Drops the last bits of a long sum, and the sign of a zero."""
    return round(float(value), 10) + 0.0
