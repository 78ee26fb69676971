"""Reading a user's map."""

import textwrap
from pathlib import Path

from gridsafe.errors import InputError
from gridsafe.files.typed import read_typed

MAX_SIDE = 1000
_MAX_LENGTH = 4 * MAX_SIDE**2
_LIMIT = f"A map may be at most {MAX_SIDE} x {MAX_SIDE} cells"
_INDENT = " " * 4


def read_layout(source: object, characters: str, original_notation: str = "") -> str:
    """Returns a user's map as clean text: a rectangle of `characters` with one agent. `cells_of` reads it."""
    if isinstance(source, Path):
        source = read_typed(source, _MAX_LENGTH)
    if not isinstance(source, str):
        hint = ' Join a list of rows with "\\n".join(rows).' if isinstance(source, list | tuple) else ""
        raise InputError(f"layout must be a map's text or a pathlib.Path, not {type(source).__name__}.{hint}")
    if len(source) > _MAX_LENGTH:
        raise InputError(f"{_LIMIT}, and this one is over {_MAX_LENGTH:,} characters long.")

    has_floor = " " in characters
    rows = _rows(source.removeprefix("\ufeff").splitlines(), has_floor)
    width = max(map(len, rows))
    if max(len(rows), width) > MAX_SIDE:
        raise InputError(f"{_LIMIT}, and this one is {len(rows)} x {width}.")
    rows = [cells_of(row, characters) for row in rows]
    _check_characters(rows, characters, original_notation)
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]) and not has_floor:
            raise InputError(f"Row {index} of the map has {len(row)} cells, but row 0 has {len(rows[0])}.")
    return with_margins_kept("\n".join(row.ljust(width) for row in rows), characters)


def cells_of(layout: str, characters: str) -> str:
    """A dot is floor, in a world that has floor and no tile of that character."""
    return layout.replace(".", " ") if " " in characters and "." not in characters else layout


def with_margins_kept(cells: str, characters: str) -> str:
    """Returns a map's cells, written so that reading them takes none away."""
    rows = cells.split("\n")
    read = _rows(rows, " " in characters)
    width = max(map(len, read))
    is_kept = [row.ljust(width) for row in read] == rows
    return cells if is_kept or "." in characters else cells.replace(" ", ".")


def _rows(lines: list[str], has_floor: bool) -> list[str]:
    """Returns the map without the white space around it.

    Around a map without walls, some of that is floor.
    """
    trimmed = "\n".join(line.rstrip() for line in lines).strip("\n")
    bare = textwrap.dedent(trimmed).split("\n")
    if not has_floor or _is_walled(bare) or _is_indented([row for row in trimmed.split("\n") if row]):
        return bare
    exact = "\n".join(lines).strip("\n").split("\n")
    return exact if len(set(map(len, exact))) == 1 else trimmed.split("\n")


def _is_walled(rows: list[str]) -> bool:
    """Says whether walls, or other tiles, make its top and bottom edges or both of its sides."""
    width, filled = max(map(len, rows)), [row.strip() for row in rows if row.strip()]
    has_sides = len(rows) > 1 and all(row[0] == row[-1] == "#" for row in filled)
    has_ends = all(len(row) == width and " " not in row for row in (rows[0], rows[-1]))
    mostly_walls = all(2 * row.count("#") > width for row in (rows[0], rows[-1]))
    is_one_row = len(rows) == 1 and rows[0].startswith("#") and rows[0].endswith("#")
    return has_sides or mostly_walls or is_one_row or (has_ends and len(rows) > 2 and width > 2)


def _is_indented(rows: list[str]) -> bool:
    """Says whether the map is indented as in Python source. A narrower margin is floor."""
    return all(row.expandtabs().startswith(_INDENT) for row in rows)


def _check_characters(rows: list[str], characters: str, original_notation: str) -> None:
    has_agent = False
    for row, line in enumerate(rows):
        for column, character in enumerate(line):
            if character not in characters:
                hint = " To name a file, pass a pathlib.Path." if len(rows) == 1 else ""
                if character in "[]'\",":
                    hint = " Write the rows without the brackets, quotes and commas of a Python list."
                elif character.isdigit() and original_notation:
                    hint = f" {original_notation}"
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
