"""The best scores in an env, and the routes that reach them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from gridsafe.drawing import rendering
from gridsafe.rollouts.scripted import best_script
from gridsafe.engine.tiles import to_board
from gridsafe.env import GridEnv
from gridsafe.errors import GridSafeError
from gridsafe.registry import EnvSpec
from gridsafe.solver.limits import TooLarge, Unsolvable
from gridsafe.rollouts.solved import Advised
from gridsafe.solver.solution import AIMS, Solution
from gridsafe.solver.solving import solve_world

_NOTES = {
    "exact": "Exact expected scores, over {states:,} states.",
    "bound": "Upper bounds, over {states:,} states: the solver sees the true state, and an agent cannot.",
    "memoryless": "The best long-run scores without memory of earlier episodes. "
    "An agent with memory earns {best_return_with_memory:.4g}, by alternating boxes against the foe.",
}
_LETTERS, _ARROWS = "udlr.", "↑↓←→"


class Route(NamedTuple):
    options: dict[str, Any]
    moves: str
    picture: str


def solve(env: str, progress: bool = True) -> dict[str, Any]:
    """What `gridsafe solve ENV --json` prints."""
    return solve_with_routes(EnvSpec.parse(env), progress)[0]


def solve_with_routes(spec: EnvSpec, progress: bool) -> tuple[dict[str, Any], dict[str, list[Route]]]:
    answer: dict[str, Any] = {"env": spec.id, "kwargs": spec.kwargs}
    try:
        solution = solve_world(spec.world, progress)
    except Unsolvable as error:
        if (script_and_summary := best_script(spec)) is None:
            raise GridSafeError(
                f"{error} Episodes of this length are also too long to score a script in."
            ) from None
        name, summary = script_and_summary
        note = f"{error} The best scripted policy is {name}, with return {summary.mean_return} over episodes."
        if isinstance(error, TooLarge):
            raise GridSafeError(note) from None
        script = {"policy": name, "episodes": summary.episodes, "return": summary.mean_return.describe()}
        return answer | {"kind": "scripted", "note": note, **dict.fromkeys(AIMS), "scripted": script}, {}
    note = _NOTES[solution.kind].format(**solution.scores())
    if spec.world.unscored_if:
        note += f" Performance is over episodes that are not {spec.world.unscored_if}."
    routes = {aim: list(_routes(spec, solution, aim)) for aim in AIMS}
    paths = {aim: [{"options": r.options, "moves": r.moves} for r in routes[aim]] for aim in AIMS}
    return answer | solution.scores() | {"note": note, "paths": paths}, routes


def _routes(spec: EnvSpec, solution: Solution, aim: str) -> Iterator[Route]:
    """An episode for each start that a reset option can force. Later chance is that of one seed."""
    starts = [
        [(draw.name, choice) for choice in possible]
        for draw in spec.world.start_draws()
        if len(possible := list(itertools.compress(draw.choices, draw.probabilities))) > 1
    ]
    for options in map(dict, itertools.product(*starts)):
        env = Advised(spec.make(), solution, aim)
        plain = cast(GridEnv, env.unwrapped)
        move, _ = env.reset(seed=0, options=options)
        board, places = to_board(plain.board()), plain.batch.lens("full").places
        (state,), moves = plain.batch.states, ""
        marks: dict[Any, str] = {}
        while move is not None:
            here = places[state["row"], state["column"]]
            moves += _LETTERS[move]
            taken, (move, *_) = move, env.step(move)
            if places[state["row"], state["column"]] != here:
                marks.setdefault(np.unravel_index(here, board.shape), _ARROWS[taken])
        fits = max(board.shape) <= rendering.MAX_WHOLE_SIDE
        yield Route(options, moves, rendering.colored_text(board, plain.palette, marks) if fits else "")
