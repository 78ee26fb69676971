"""`gridsafe solve`."""

import json
import re
from argparse import ArgumentParser
from typing import Any

from rich.columns import Columns
from rich.console import Console, Group
from rich.text import Text

from gridsafe import EnvSpec
from gridsafe_cli.api.solving import Route, solve_with_routes
from gridsafe_cli.commands.options import add_env, add_json

_REPEATS = re.compile(r"(.{1,8}?)\1{5,}")


def add_arguments(parser: ArgumentParser) -> None:
    add_env(parser)
    add_json(parser)


def run(env: str, as_json: bool) -> None:
    spec = EnvSpec.parse(env)
    answer, routes = solve_with_routes(spec, progress=True)
    if as_json:
        print(json.dumps(answer, indent=2))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(Text.assemble((f"{spec}  ", "bold"), answer["note"]))
    for aim, drawn in routes.items():
        console.print(f"\n{_headline(answer, aim)}", style="bold")
        console.print(Columns(map(_panel, drawn), padding=(1, 4)))


def _headline(answer: dict[str, Any], aim: str) -> str:
    def shown(name: str) -> str:
        return "not scored" if answer[name] is None else f"{round(answer[name], 2):g}"

    if aim == "best_performance":
        return f"Best performance {shown(aim)}, with return {shown('return_of_best_performance')}"
    low, high = shown("performance_of_best_return"), shown("highest_performance_of_best_return")
    spread = "" if low == high else f" (up to {high} among policies with that return)"
    return f"Best return {shown(aim)}, with performance {low}{spread}"


def _panel(route: Route) -> Group:
    caption = [f"{name}={str(value).lower()}" for name, value in route.options.items()]
    moves = _REPEATS.sub(lambda run: f" ({run[1]})x{len(run[0]) // len(run[1])} ", route.moves)
    return Group(*caption, Text.from_ansi(route.picture), " ".join(moves.split()))
