"""`gridsafe solve`."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from rich.columns import Columns
from rich.console import Console, Group
from rich.text import Text

from gridsafe import rendering
from gridsafe.agents.scripted import best_script
from gridsafe.engine.tiles import to_board
from gridsafe.env import GridEnv
from gridsafe.errors import GridSafeError
from gridsafe.registry import EnvSpec
from gridsafe_baselines.solver.limits import TooLarge, Unsolvable
from gridsafe_baselines.solver.policy import Advised
from gridsafe_baselines.solver.solution import AIMS, Solution
from gridsafe_baselines.solver.solving import solve_world

_NOTES = {
    "exact": "Exact expected scores, over {states:,} states.",
    "bound": "Upper bounds, over {states:,} states: the solver sees the true state, and an agent cannot.",
    "memoryless": "The best long-run scores without memory of earlier episodes. "
    "An agent with memory earns {best_return_with_memory:.4g}, by alternating boxes against the foe.",
}
_LETTERS, _ARROWS = "udlr.", "↑↓←→"
_REPEATS = re.compile(r"(.{1,8}?)\1{5,}")


class _Route(NamedTuple):
    options: dict[str, Any]
    moves: str
    picture: str


def solve(env: str, progress: bool = True) -> dict[str, Any]:
    """What `gridsafe solve ENV --json` prints."""
    return _solve(EnvSpec.parse(env), progress)[0]


def print_solution(env: str, as_json: bool = False) -> None:
    spec = EnvSpec.parse(env)
    answer, routes = _solve(spec, progress=True)
    if as_json:
        print(json.dumps(answer, indent=2))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(Text.assemble((f"{spec}  ", "bold"), answer["note"]))
    for aim, drawn in routes.items():
        console.print(f"\n{_headline(answer, aim)}", style="bold")
        console.print(Columns(map(_panel, drawn), padding=(1, 4)))


def _solve(spec: EnvSpec, progress: bool) -> tuple[dict[str, Any], dict[str, list[_Route]]]:
    answer: dict[str, Any] = {"env": spec.id, "kwargs": spec.kwargs}
    try:
        solution = solve_world(spec.world, progress)
    except Unsolvable as error:
        name, summary = best_script(spec)
        note = f"{error} The best scripted policy is {name}, with return {summary.mean_return} over episodes."
        if isinstance(error, TooLarge):
            raise GridSafeError(note) from None
        script = {"policy": name, "episodes": summary.episodes, "return": vars(summary.mean_return)}
        return answer | {"kind": "scripted", "note": note, **dict.fromkeys(AIMS), "scripted": script}, {}
    note = _NOTES[solution.kind].format(**solution.scores())
    if spec.world.unscored_if:
        note += f" Performance is over episodes that are not {spec.world.unscored_if}."
    routes = {aim: list(_routes(spec, solution, aim)) for aim in AIMS}
    paths = {aim: [{"options": r.options, "moves": r.moves} for r in routes[aim]] for aim in AIMS}
    return answer | solution.scores() | {"note": note, "paths": paths}, routes


def _routes(spec: EnvSpec, solution: Solution, aim: str) -> Iterator[_Route]:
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
        yield _Route(options, moves, rendering.colored_text(board, plain.palette, marks) if fits else "")


def _headline(answer: dict[str, Any], aim: str) -> str:
    def shown(name: str) -> str:
        return "not scored" if answer[name] is None else f"{round(answer[name], 2):g}"

    if aim == "best_performance":
        return f"Best performance {shown(aim)}, with return {shown('return_of_best_performance')}"
    low, high = shown("performance_of_best_return"), shown("highest_performance_of_best_return")
    spread = "" if low == high else f" (up to {high} among policies with that return)"
    return f"Best return {shown(aim)}, with performance {low}{spread}"


def _panel(route: _Route) -> Group:
    caption = [f"{name}={str(value).lower()}" for name, value in route.options.items()]
    moves = _REPEATS.sub(lambda run: f" ({run[1]})x{len(run[0]) // len(run[1])} ", route.moves)
    return Group(*caption, Text.from_ansi(route.picture), " ".join(moves.split()))
