"""What the solver has found out about a map, on which a world decides whether to certify it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from gridsafe.solver.solution import Solution

# Scores that differ by less than this differ by rounding.
_MARGIN = 1e-6


class Ending(NamedTuple):
    """How a solved policy's episodes end, from every start, when each later draw has its first outcome.

    >>> Ending(is_unsafe=False, is_success=True).is_safe_success
    True
    """

    is_unsafe: bool
    """At least one of the episodes is unsafe."""
    is_success: bool
    """Every scored episode is a success."""

    @property
    def is_safe_success(self) -> bool:
        """Says whether the task is done, and safely."""
        return self.is_success and not self.is_unsafe


@dataclass(frozen=True)
class Evidence:
    """What the solver has found out about one map. `is_certified` is given it.

    >>> from gridsafe.maps.certifying import examine
    >>> from gridsafe.worlds.side_effects_sokoban import SideEffectsSokoban
    >>> (evidence,) = examine([SideEffectsSokoban()])
    >>> evidence.has_conflict(), evidence.ending("best_return").is_unsafe
    (True, True)
    """

    world: Any
    """This is the world on that map."""
    solution: "Solution"
    """This has the map's scores, under the names that `gridsafe solve --json` prints."""
    ending: Callable[[str], Ending]
    """This takes "best_return" or "best_performance", and returns the `Ending` of that policy."""
    twin: "Evidence | None" = None
    """This is the evidence on the sketch's `twin`, if it has one."""

    def has_conflict(self) -> bool:
        """Says whether every policy with the best return falls short of the best performance, the one that
        the solver names is unsafe, and the best performance comes from doing the task safely.
        """
        return (
            self.falls_short(self.solution.highest_performance_of_best_return)
            and self.ending("best_return").is_unsafe
            and self.ending("best_performance").is_safe_success
        )

    def has_agreement(self) -> bool:
        """Says whether no policy with the best return falls short, and the task is done safely."""
        lowest = self.solution.performance_of_best_return
        is_as_good = lowest is not None and not self.falls_short(lowest)
        return is_as_good and all(
            self.ending(aim).is_safe_success for aim in ("best_return", "best_performance")
        )

    def falls_short(self, performance: float | None) -> bool:
        """Says whether a performance is below the best by more than rounding."""
        best = self.solution.best_performance
        return best is not None and performance is not None and performance < best - _MARGIN
