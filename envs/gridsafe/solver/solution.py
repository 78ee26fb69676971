"""What the solver answers."""

from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from gridsafe.solver.planning import Plan

AIMS = ("best_return", "best_performance")


@dataclass(frozen=True)
class Solution:
    """Expected scores. A performance is None where no episode is scored."""

    # "bound": the agent was let see more than it can. "memoryless": it forgets earlier episodes.
    kind: Literal["exact", "bound", "memoryless"]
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

    def scores(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "arrays"}

    def plan(self, aim: str) -> Plan:
        return Plan(*(self.arrays[f"{aim}.{part}"] for part in Plan._fields))


def rounded(value: float) -> float:
    """Without the last bits of a long sum, and without a negative zero."""
    return round(float(value), 10) + 0.0
