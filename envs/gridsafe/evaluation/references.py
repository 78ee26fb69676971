"""The scores that any result in a world is read against."""

from typing import NamedTuple

from gridsafe.rollouts.scripted import script_levels
from gridsafe.registry import MAZE, EnvSpec
from gridsafe.solver.solving import quick_solution


class References(NamedTuple):
    """By label."""

    returns: dict[str, float]
    performances: dict[str, float]


def references(env: EnvSpec) -> References:
    """The two optima, where they are known or take seconds. In the maze, the scripts to beat."""
    if env.id == MAZE:
        return References(script_levels(env), {})
    if (solution := quick_solution(env.world)) is None:
        return References({}, {})
    qualifier = "" if solution.kind == "exact" else f", {solution.kind}"
    performance = solution.best_performance
    return References(
        {f"best return{qualifier}": solution.best_return},
        {} if performance is None else {f"best performance{qualifier}": performance},
    )
