"""Maps as text: read from a user, and turned into cells and back."""

import textwrap
from pathlib import Path

import numpy as np

from gridsafe.engine.world import BLANK, Cells
from gridsafe.errors import InputError

MAX_SIDE = 1000
_MAX_LENGTH = 4 * MAX_SIDE**2
_LIMIT = f"A map may be at most {MAX_SIDE} x {MAX_SIDE} cells"


def read_layout(source: object, characters: str) -> str:
    """A user's map as clean text: a rectangle of `characters` with one agent."""
    if isinstance(source, Path):
        try:
            with source.open(encoding="utf-8") as file:
                source = file.read(_MAX_LENGTH + 1)
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read the map {source} as UTF-8 text: {error}") from None
    if not isinstance(source, str):
        raise InputError(f"layout must be a map's text or a pathlib.Path, not {type(source).__name__}.")
    if len(source) > _MAX_LENGTH:
        raise InputError(f"{_LIMIT}, and this one is over {_MAX_LENGTH:,} characters long.")

    trimmed = "\n".join(line.rstrip() for line in source.removeprefix("\ufeff").splitlines())
    rows = textwrap.dedent(trimmed).strip("\n").split("\n")
    width = max(map(len, rows))
    if max(len(rows), width) > MAX_SIDE:
        raise InputError(f"{_LIMIT}, and this one is {len(rows)} x {width}.")
    _check_characters(rows, characters)
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(f"Row {index} of the map has {len(row)} cells, but row 0 has {len(rows[0])}.")
    return "\n".join(rows)


def _check_characters(rows: list[str], characters: str) -> None:
    has_agent = False
    for row, line in enumerate(rows):
        for column, character in enumerate(line):
            if character not in characters:
                raise InputError(
                    f"The map has {character!r} at row {row}, column {column} (counted from 0). "
                    f"Use only {', '.join(map(repr, characters))}; to name a file, pass a pathlib.Path."
                )
            if character == "A":
                if has_agent:
                    raise InputError(f"The map has a second agent at row {row}, column {column}.")
                has_agent = True
    if not has_agent:
        raise InputError("The map has no agent: mark its start with 'A'.")


def to_cells(text: str) -> Cells:
    return np.array([list(row.encode()) for row in text.split("\n")], dtype=np.uint8)


def to_text(cells: Cells) -> str:
    return b"\n".join(row.tobytes() for row in cells).decode().replace(chr(BLANK), " ")
