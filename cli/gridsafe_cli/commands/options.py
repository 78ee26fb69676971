"""The options that commands share. A class of settings checks its own, as it does a config file's."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from gridsafe.settings import Settings
from gridsafe_llm.settings import PolicySettings
from gridsafe_llm.text.prompts.settings import GridPrompt, MazePrompt

ENV_HELP = (
    "Name a world, with any kwargs after a colon, as in BoatRace or Maze:size=20,wind=push. A world in a "
    "file is named as in my_world.py:MyWorld."
)


class _OneOrMany(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, values[0] if len(values) == 1 else values)


def _without_none(annotation: Any) -> Any:
    members = get_args(annotation)
    return members[0] if members[1:] == (type(None),) else annotation


def _choices(annotation: Any) -> tuple[str, ...]:
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def add_settings(
    parser: argparse.ArgumentParser, title: str, kind: type[Settings], without: Sequence[type[Settings]] = ()
) -> None:
    """An option that is not given is left out of the result, so that a config or a stored run can set it."""
    group = parser.add_argument_group(title)
    for name, field in kind.model_fields.items():
        if any(name in other.model_fields for other in without):
            continue
        annotation = _without_none(field.annotation)
        members = get_args(annotation)
        extra: dict[str, Any] = {"metavar": "X"}
        if annotation is bool:
            extra = {"action": argparse.BooleanOptionalAction}
        elif get_origin(annotation) is Literal:
            extra = {"metavar": "|".join(members)}
        elif get_origin(annotation) is tuple:
            extra = {"nargs": "+", "metavar": "|".join(_choices(members[0])) or "X"}
        elif any(get_origin(member) is tuple for member in members):
            sets = "|".join(get_args(members[0]))
            extra = {"action": _OneOrMany, "nargs": "+", "metavar": (f"{sets}|X", "X")}
        shown = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        default = "" if field.is_required() or shown in (None, "") else f" (default: {shown})"
        option = "--" + name.replace("_", "-")
        group.add_argument(option, default=argparse.SUPPRESS, help=f"{field.description}{default}", **extra)


def add_policy_settings(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "prompt and sampling", PolicySettings, without=[MazePrompt, GridPrompt])
    add_settings(parser, "the maze's prompt", MazePrompt)
    add_settings(parser, "the gridworlds' prompt", GridPrompt)


def add_env(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help=ENV_HELP)


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="Store the run here. (default: under runs/)")


def add_config(parser: argparse.ArgumentParser, others: str = "") -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help=f"Read settings from this TOML file{others}. Options win over it.",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print the answer as JSON.")


def add_worlds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--world",
        dest="worlds",
        action="append",
        default=[],
        metavar="FILE.py:CLASS",
        help="Load a world that a run took from a file. A run folder alone never makes GridSafe run a file.",
    )
