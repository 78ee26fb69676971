"""A world turned, mirrored or relettered. The rules run as ever: only what goes in and out is mapped."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.tiles import Tile
from gridsafe.errors import InputError
from gridsafe.moves import ARROWS, COLUMN_STEP, FORFEIT, NOOP, ROW_STEP

Symbols = Literal["original", "neutral", "random"] | dict[str, str]
Orientation = int | Literal["random"]

# The top three bits of an episode's start key pick its orientation.
TURN_SHIFT = np.uint64(61)

# These say nothing about reward, and a player cannot do without them.
_ALWAYS_PLAIN = "# A" + ARROWS
_NEUTRAL = "JUYZKMHEjuyzkmhe"
_NEUTRAL_CODES = np.frombuffer(_NEUTRAL.encode(), np.uint8)
# A start key times each of these gives the rank of a letter. Stored seeds depend on them.
_SHUFFLERS = np.array([pow(0xD1342543DE82EF95, 1 + n, 2**64) for n in range(len(_NEUTRAL))], np.uint64)


class Disguise:
    """How a board is shown.

    `orientation` 0 to 3 are quarter turns clockwise. 4 to 7 mirror left and right, and then turn.
    """

    def __init__(
        self, palette: tuple[Tile, ...], orientation: int = 0, symbols: Symbols = "original"
    ) -> None:
        self.orientation = orientation
        self._mirrored, self._turns = divmod(orientation, 4)
        compass = np.full((3, 3), FORFEIT)
        around = np.add(ROW_STEP, 1), np.add(COLUMN_STEP, 1)
        compass[around] = range(4)
        moves = self.arrange(compass)[around].tolist()
        # Both are indexed by action. FORFEIT is -1, and so the last entry.
        self.to_rules = np.array([*moves, NOOP, FORFEIT])
        self.to_player = np.array([*map(moves.index, range(4)), NOOP, FORFEIT])

        self.symbols = renamed = _renamed(palette, symbols)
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


class Disguises:
    """The disguises that a world's episodes wear: always the same, or one drawn from each start key."""

    def __init__(
        self, palette: tuple[Tile, ...], orientation: Orientation = 0, symbols: Symbols = "original"
    ) -> None:
        self._palette = palette
        self.turns_afresh, self.letters_afresh = orientation == "random", symbols == "random"
        orientations = range(8) if isinstance(orientation, str) else [orientation]
        # Where the letters are drawn afresh, these have the neutral ones, which `reletter` then shuffles.
        self.turned = tuple(Disguise(palette, each, symbols) for each in orientations)
        self.to_rules = np.array([each.to_rules for each in self.turned])
        self.to_player = np.array([each.to_player for each in self.turned])

    @property
    def vary(self) -> bool:
        return self.turns_afresh or self.letters_afresh

    def turn(self, start_key: int) -> int:
        """Returns an episode's place in `turned`."""
        return (start_key >> int(TURN_SHIFT)) % len(self.turned)

    def worn(self, start_key: int) -> Disguise:
        turned = self.turned[self.turn(start_key)]
        if not self.letters_afresh:
            return turned
        letters = map(chr, _shuffled_letters(np.array([start_key], np.uint64))[0])
        return Disguise(self._palette, turned.orientation, dict(zip(turned.symbols, letters, strict=False)))

    def characters(self) -> list[str]:
        """Returns every character that some episode may show."""
        shown = (tile.character for disguise in self.turned for tile in disguise.palette)
        return list(dict.fromkeys([*shown, *_NEUTRAL * self.letters_afresh]))

    def reletter(self, boards: NDArray[np.uint8], start_keys: NDArray[np.uint64]) -> NDArray[np.uint8]:
        """Gives each row of character codes the letters of its own episode."""
        tables = np.tile(np.arange(256, dtype=np.uint8), (len(boards), 1))
        tables[:, _NEUTRAL_CODES] = _shuffled_letters(start_keys)
        return np.take_along_axis(tables, boards, axis=1)

    def describe(self, start_key: int) -> dict[str, object]:
        """Returns what was drawn for an episode, as the kwargs that would fix it."""
        worn = self.worn(start_key)
        return ({"orientation": worn.orientation} if self.turns_afresh else {}) | (
            {"symbols": dict(worn.symbols)} if self.letters_afresh else {}
        )


def _shuffled_letters(start_keys: NDArray[np.uint64]) -> NDArray[np.uint8]:
    return _NEUTRAL_CODES[(start_keys[:, None] * _SHUFFLERS).argsort(axis=1, kind="stable")]


def _renamed(palette: tuple[Tile, ...], symbols: Symbols) -> Mapping[str, str]:
    characters = [tile.character for tile in palette]
    if isinstance(symbols, str):
        telling = [c for c in characters if c not in _ALWAYS_PLAIN and symbols != "original"]
        return dict(zip(telling, _NEUTRAL[: len(telling)], strict=True))
    for old, new in symbols.items():
        if old not in characters:
            raise InputError(f"symbols renames {old!r}, but this world draws only {characters}.")
        if not (len(new) == 1 and new.isascii() and new.isprintable()):
            raise InputError(
                f"symbols renames {old!r} to {new!r}, which is not one printable ASCII character."
            )
    return symbols
