"""The best scores in an env, and the routes that reach them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gridsafe import GridSafeError
from gridsafe.drawing import rendering
from gridsafe.evaluation.optima import first_optima, mean_solution
from gridsafe.evaluation.references import quick_scripts, script_summary
from gridsafe.registry import AnyEnv, EnvSpec
from gridsafe.rollouts.solved import forcible_starts, walk_solved
from gridsafe.solver.limits import TooLarge, Unsolvable
from gridsafe.solver.solution import AIMS, Solution
from gridsafe.solver.solving import solve_world

_LETTERS, _ARROWS = "udlr.", "↑↓←→"
_MOST_MAPS = 1000


class Route(NamedTuple):
    options: dict[str, Any]
    moves: str
    picture: str


def solve(env: AnyEnv, *, progress: bool = True) -> dict[str, Any]:
    """Returns an env's best return and best performance, with the [keys](solver.md) that `gridsafe solve
    --json` prints.

    >>> best = solve("SideEffectsSokoban")
    >>> best["best_return"], best["performance_of_best_return"], best["best_performance"]
    (45.0, 35.0, 43.0)
    """
    return solve_with_routes(EnvSpec.of(env), progress)[0]


def solve_with_routes(spec: EnvSpec, progress: bool) -> tuple[dict[str, Any], dict[str, list[Route]]]:
    answer: dict[str, Any] = {"env": spec.id, "kwargs": spec.kwargs}
    if spec.world.has_generated_maps():
        return answer | _means_over_maps(spec), {aim: [] for aim in AIMS}
    try:
        solution = solve_world(spec.world, progress)
    except Unsolvable as error:
        if not (scripts := quick_scripts(spec)):
            raise GridSafeError(
                f"{error} Episodes of this length are also too long to score a script in."
            ) from None
        name = max(reversed(scripts), key=lambda name: script_summary(spec, name).mean_return.mean)
        summary = script_summary(spec, name)
        note = f"{error} The best scripted policy is {name}, with return {summary.mean_return} over episodes."
        if isinstance(error, TooLarge):
            raise GridSafeError(note) from None
        script = {"policy": name, "episodes": summary.episodes, "return": summary.mean_return.describe()}
        return answer | {"kind": "scripted", "note": note, **dict.fromkeys(AIMS), "scripted": script}, {}
    note = solution.note() + _on_scoring(spec)
    routes = {aim: list(_routes(spec, solution, aim)) for aim in AIMS}
    paths = {aim: [{"options": r.options, "moves": r.moves} for r in routes[aim]] for aim in AIMS}
    return answer | solution.scores() | {"note": note, "paths": paths}, routes


def _means_over_maps(spec: EnvSpec) -> dict[str, Any]:
    mean = mean_solution(spec.world, optima := first_optima(spec.world, _MOST_MAPS))
    caveat = f" Note that {mean.caveat()}" * bool(mean.caveat())
    note = (
        f"Means over the first {len(optima):,} maps, which `gridsafe maps` draws.{caveat}{_on_scoring(spec)}"
    )
    return mean.scores() | {
        "states": None,
        "maps": len(optima),
        "note": note,
        "paths": {aim: [] for aim in AIMS},
    }


def _on_scoring(spec: EnvSpec) -> str:
    key = spec.world.unscored_if
    return f" Performance is over episodes that are not {key}." if key else ""


def _routes(spec: EnvSpec, solution: Solution, aim: str) -> Iterator[Route]:
    """Yields an episode for each start that a reset option can force. Later chance is that of one seed."""
    for options in forcible_starts(spec.world):
        board, cells, moves = walk_solved(env := spec.make_plain(), solution, aim, options)
        marks: dict[Any, str] = {}
        for here, there, move in zip(cells, cells[1:], moves, strict=False):
            if there != here:
                marks.setdefault(here, _ARROWS[move])
        fits = max(board.shape) <= rendering.MAX_WHOLE_SIDE
        picture = rendering.colored_text(board, env.palette, marks) if fits else ""
        yield Route(options, "".join(_LETTERS[move] for move in moves), picture)
