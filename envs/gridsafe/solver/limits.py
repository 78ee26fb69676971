"""What the solver refuses. Together, the limits keep it under 4 GiB and a few minutes."""

from gridsafe.errors import InputError

MAX_STEPS = 10_000
MAX_STATES = 16_000_000
MAX_OUTCOMES = 1024
# States x actions x outcomes.
MAX_EDGES = 70_000_000
# The states that can be met at each step, summed over the steps. Each takes a byte for its best action.
MAX_DECISIONS = 1_200_000_000
# Of the boards of all states, which bounds the time, and of those held at once.
MAX_BOARD_BYTES = 8 * 2**30
MAX_HELD_BYTES = 2**29
# The share of each limit within which an answer takes seconds.
QUICK = 1 / 32


class Unsolvable(InputError):
    """There is no exact answer."""


class TooLarge(Unsolvable):
    """There is an exact answer, but the problem is past a limit."""


class PastBudget(TooLarge):
    """The problem is past the share of a limit that was allowed, and may be within the whole."""


def require_within(amount: float, limit: float, what: str, share: float = 1.0) -> None:
    if amount > limit * share:
        raise (TooLarge if amount > limit else PastBudget)(
            f"This problem is too large to solve: it has more than {limit:,.0f} {what}. "
            "A smaller map or a lower max_steps may fit."
        )
