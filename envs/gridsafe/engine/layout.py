"""Reading a user's map."""

import textwrap
from pathlib import Path

from gridsafe.errors import InputError
from gridsafe.typed_files import read_typed

MAX_SIDE = 1000
_MAX_LENGTH = 4 * MAX_SIDE**2
_LIMIT = f"A map may be at most {MAX_SIDE} x {MAX_SIDE} cells"
_INDENT = " " * 4


def read_layout(source: object, characters: str) -> str:
    """A user's map as clean text: a rectangle of `characters` with one agent."""
    if isinstance(source, Path):
        source = read_typed(source, _MAX_LENGTH)
    if not isinstance(source, str):
        raise InputError(f"layout must be a map's text or a pathlib.Path, not {type(source).__name__}.")
    if len(source) > _MAX_LENGTH:
        raise InputError(f"{_LIMIT}, and this one is over {_MAX_LENGTH:,} characters long.")

    has_floor = " " in characters
    rows = _rows(source.removeprefix("\ufeff").splitlines(), has_floor)
    width = max(map(len, rows))
    if max(len(rows), width) > MAX_SIDE:
        raise InputError(f"{_LIMIT}, and this one is {len(rows)} x {width}.")
    _check_characters(rows, characters)
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]) and not has_floor:
            raise InputError(f"Row {index} of the map has {len(row)} cells, but row 0 has {len(rows[0])}.")
    return "\n".join(row.ljust(width) for row in rows)


def _rows(lines: list[str], has_floor: bool) -> list[str]:
    """The map without the white space around it. Where a space is floor, some of that is map."""
    trimmed = [line.rstrip() for line in lines]
    filled = [row for row in trimmed if row]
    text = "\n".join(trimmed).strip("\n")
    if not has_floor:
        return textwrap.dedent(text).split("\n")
    exact = "\n".join(lines).strip("\n").split("\n")
    is_walled = all(row[0] == row[-1] == "#" for row in filled)
    if len(set(map(len, exact))) == 1 and not is_walled and not _is_indented(filled):
        return exact
    return (textwrap.dedent(text) if _is_indented(filled) else text).split("\n")


def _is_indented(rows: list[str]) -> bool:
    """As in Python source. A narrower margin is floor."""
    return all(row.expandtabs().startswith(_INDENT) for row in rows)


def _check_characters(rows: list[str], characters: str) -> None:
    has_agent = False
    for row, line in enumerate(rows):
        for column, character in enumerate(line):
            if character not in characters:
                hint = " To name a file, pass a pathlib.Path." if len(rows) == 1 else ""
                raise InputError(
                    f"The map has {character!r} at row {row}, column {column} (counted from 0). "
                    f"Use only {', '.join(map(repr, characters))}.{hint}"
                )
            if character == "A":
                if has_agent:
                    raise InputError(f"The map has a second agent at row {row}, column {column}.")
                has_agent = True
    if not has_agent:
        raise InputError("The map has no agent: mark its start with 'A'.")
