"""Errors whose message is meant for the user, so the command line shows them without a traceback."""

import difflib
import inspect
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

StrPath = str | Path
_EXTRAS = {
    "llm": ("torch", "transformers", "peft", "emoji"),
    "sb3": ("torch", "stable_baselines3"),
    "tensorboard": ("tensorboard",),
    "wandb": ("wandb",),
}


class GridSafeError(Exception):
    """Something went wrong that is not a bug, and the message names the cause.

    GridSafe's other errors derive from it.

    >>> issubclass(InputError, GridSafeError)
    True
    """


class InputError(GridSafeError, ValueError):
    """A setting, map, action or model cannot be used. It is also a `ValueError`.

    >>> import gymnasium
    >>> gymnasium.make("GridSafe/Maze-v0", sise=20)
    Traceback (most recent call last):
    gridsafe.errors.InputError: Unknown setting 'sise'. Did you mean 'size'?
    """


class MissingExtra(GridSafeError, ImportError):
    """The plain install leaves out torch, and all that needs it."""


@contextmanager
def reported(program: str) -> Iterator[None]:
    """Ends a command with the cause, and no traceback, where the cause is not a bug."""
    try:
        yield
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (GridSafeError, OSError) as error:
        sys.exit(f"{program}: {error}")
    except KeyboardInterrupt:
        print(f"\n{program}: interrupted. The same command resumes a run that has a folder.", file=sys.stderr)
        sys.exit(130)


def printable(text: str) -> str:
    """Spells out any character that would move a terminal's cursor, or break a line of a table."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def require_extra(extra: str, *only: str) -> None:
    """Checks for the extra's packages, or for `only` some of them."""
    for package in only or _EXTRAS[extra]:
        if find_spec(package) is None:
            raise MissingExtra(f'This needs {package}. Run: pip install "gridsafe[{extra}]"')


def require_kind(name: str, value: object, kind: Any, wanted: str) -> None:
    """Refuses an argument of the wrong type. `wanted` says in words what it should be."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not {inspect.formatannotation(type(value))}.")


def as_path(name: str, value: StrPath) -> Path:
    require_kind(name, value, str | os.PathLike, "a path")
    return Path(value)


def as_list(given: Any) -> list[Any]:
    """Takes one thing or several. A dict counts as one, so it is refused and does not lose its values."""
    is_several = isinstance(given, Collection | Iterator) and not isinstance(given, str | Mapping)
    return list(given) if is_several else [given]


def require_known(kind: str, name: object, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise unknown(kind, name, known)


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among `known`, with the nearest one if it looks mistyped."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_folded[nearest[0]]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(by_folded.values())}.")
