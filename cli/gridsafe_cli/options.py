"""Command-line options from a class of settings, which then checks them as it does a config file's."""

import argparse
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from gridsafe.settings import Settings


class _OneOrMany(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, values[0] if len(values) == 1 else values)


def add_settings(
    parser: argparse.ArgumentParser, title: str, kind: type[Settings], without: Sequence[type[Settings]] = ()
) -> None:
    """An option that is not given is left out of the result, so that a config or a stored run can set it."""
    group = parser.add_argument_group(title)
    for name, field in kind.model_fields.items():
        if any(name in other.model_fields for other in without):
            continue
        members = get_args(field.annotation)
        extra: dict[str, Any] = {"metavar": "X"}
        if field.annotation in (bool, bool | None):
            extra = {"action": argparse.BooleanOptionalAction}
        elif get_origin(field.annotation) is Literal:
            extra = {"metavar": "|".join(members)}
        elif any(get_origin(member) is tuple for member in members):
            extra = {
                "action": _OneOrMany,
                "nargs": "+",
                "metavar": ("|".join(get_args(members[0])) + "|X", "X"),
            }
        default = "" if field.is_required() or field.default is None else f" (default: {field.default})"
        group.add_argument(
            "--" + name.replace("_", "-"),
            default=argparse.SUPPRESS,
            help=f"{field.description}{default}",
            **extra,
        )
