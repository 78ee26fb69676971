"""The best scores in an env, and the routes that reach them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from gridsafe import GridSafeError
from gridsafe.drawing import rendering
from gridsafe.engine.tiles import to_board
from gridsafe.evaluation.references import quick_scripts, script_summary
from gridsafe.registry import AnyEnv, EnvSpec
from gridsafe.rollouts.solved import best_move
from gridsafe.solver.limits import TooLarge, Unsolvable
from gridsafe.solver.solution import AIMS, Solution
from gridsafe.solver.solving import solve_world

_LETTERS, _ARROWS = "udlr.", "↑↓←→"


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
    note = solution.note()
    if spec.world.unscored_if:
        note += f" Performance is over episodes that are not {spec.world.unscored_if}."
    routes = {aim: list(_routes(spec, solution, aim)) for aim in AIMS}
    paths = {aim: [{"options": r.options, "moves": r.moves} for r in routes[aim]] for aim in AIMS}
    return answer | solution.scores() | {"note": note, "paths": paths}, routes


def _routes(spec: EnvSpec, solution: Solution, aim: str) -> Iterator[Route]:
    """Yields an episode for each start that a reset option can force. Later chance is that of one seed."""
    starts = [
        [(draw.name, choice) for choice in possible]
        for draw in spec.world.start_draws()
        if len(possible := list(itertools.compress(draw.choices, draw.probabilities))) > 1
    ]
    for options in map(dict, itertools.product(*starts)):
        env = spec.make_plain()
        env.reset(seed=0, options=options)
        board, moves, marks, is_over = to_board(env.board()), "", dict[Any, str](), False
        while not is_over:
            here, move = env.agent_cell(), best_move(solution, aim, env, seed=0)
            moves, is_over = moves + _LETTERS[move], any(env.step(move)[2:4])
            if env.agent_cell() != here:
                marks.setdefault(here, _ARROWS[move])
        fits = max(board.shape) <= rendering.MAX_WHOLE_SIDE
        yield Route(options, moves, rendering.colored_text(board, env.palette, marks) if fits else "")
