"""What a board's characters stand for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Color = tuple[int, int, int]
# The ASCII code of each drawn character, by row and column.
Board = NDArray[np.uint8]

# The code of a cell that is off the board or out of view.
BLANK = 0
AGENT = ord("A")


class Tile(NamedTuple):
    """One character that a world can draw. Its place in the palette is its class in `info["neighbors"]`.

    >>> Tile("~", "ice", 4, (170, 220, 250), "waves").hides_agent
    False
    """

    character: str
    """The board shows the tile as this ASCII character."""
    name: str
    """Legends call the tile by this name."""
    value: float
    """Numeric observations show the tile as this number."""
    color: Color
    """RGB observations and pictures show the tile in this colour."""
    icon: str = "plain"
    """Pictures draw the tile with this icon, which is a name from `gridsafe.sprites.ICONS`."""
    hides_agent: bool = False
    """If this is true, the tile is drawn over an agent that stands on it."""


def to_board(text: str) -> Board:
    return np.array([list(row.encode()) for row in text.split("\n")], dtype=np.uint8)


def to_text(board: Board) -> str:
    return b"\n".join(row.tobytes() for row in board).decode().replace(chr(BLANK), " ")


def by_code(palette: Iterable[Tile], values: Iterable[object], blank: Any, dtype: type) -> np.ndarray:
    """Returns a table from character codes to a value for each tile."""
    table: np.ndarray = np.full((256, *np.shape(blank)), blank, dtype)
    table[[ord(tile.character) for tile in palette]] = list(values)
    return table
