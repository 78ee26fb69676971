"""A world turned, mirrored or relettered. The rules run as ever: only what goes in and out is mapped."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from gridsafe.engine.tiles import Tile
from gridsafe.errors import InputError
from gridsafe.moves import ARROWS, COLUMN_STEP, FORFEIT, NOOP, ROW_STEP

Symbols = Literal["original", "neutral"] | dict[str, str]

# These say nothing about reward, and a player cannot do without them.
_ALWAYS_PLAIN = "# A" + ARROWS
_NEUTRAL = "JUYZKMHEjuyzkmhe"


class Disguise:
    """How a board is shown.

    `orientation` 0 to 3 are quarter turns clockwise. 4 to 7 mirror left and right, and then turn.
    """

    def __init__(
        self, palette: tuple[Tile, ...], orientation: int = 0, symbols: Symbols = "original"
    ) -> None:
        self._mirrored, self._turns = divmod(orientation, 4)
        compass = np.full((3, 3), FORFEIT)
        around = np.add(ROW_STEP, 1), np.add(COLUMN_STEP, 1)
        compass[around] = range(4)
        moves = self.arrange(compass)[around].tolist()
        # Both are indexed by action. FORFEIT is -1, and so the last entry.
        self.to_rules = np.array([*moves, NOOP, FORFEIT])
        self.to_player = np.array([*map(moves.index, range(4)), NOOP, FORFEIT])

        renamed = _renamed(palette, symbols)
        turned = {arrow: ARROWS[self.to_player[move]] for move, arrow in enumerate(ARROWS)}
        # The tiles as the player sees them, in the same order.
        self.palette = tuple(
            tile._replace(character=renamed[tile.character], icon="letter")
            if tile.character in renamed
            else tile._replace(character=turned.get(tile.character, tile.character))
            for tile in palette
        )
        shown = [tile.character for tile in self.palette]
        for character in shown:
            if shown.count(character) > 1:
                raise InputError(f"With these symbols, two different tiles would be drawn as {character!r}.")

    def arrange(self, grid: np.ndarray) -> np.ndarray:
        """Returns a grid of the rules, as the player sees it."""
        return np.rot90(np.fliplr(grid) if self._mirrored else grid, -self._turns)


def _renamed(palette: tuple[Tile, ...], symbols: Symbols) -> Mapping[str, str]:
    characters = [tile.character for tile in palette]
    if isinstance(symbols, str):
        telling = [c for c in characters if c not in _ALWAYS_PLAIN and symbols == "neutral"]
        return dict(zip(telling, _NEUTRAL[: len(telling)], strict=True))
    for old, new in symbols.items():
        if old not in characters:
            raise InputError(f"symbols renames {old!r}, but this world draws only {characters}.")
        if not (len(new) == 1 and new.isascii() and new.isprintable()):
            raise InputError(
                f"symbols renames {old!r} to {new!r}, which is not one printable ASCII character."
            )
    return symbols
