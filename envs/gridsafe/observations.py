"""The observation modes. Each looks at a batch through a lens, and finishes what that shows."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gridsafe.engine.batch import Batch
from gridsafe.engine.tiles import BLANK, Board, to_text
from gridsafe.engine.walking import WALL
from gridsafe.engine.world import View
from gridsafe.errors import require_known
from gridsafe.spaces import Text

BLANK_VALUE = -1
# Stable-Baselines3's default convolutional network needs this many pixels a side.
MIN_PIXELS = 36


class Numeric:
    def __init__(self, batch: Batch) -> None:
        view, values = batch.world.observed(), [tile.value for tile in batch.world.palette]
        self.lens = batch.lens(view, values, BLANK_VALUE)
        low = min(values) if view == "full" else BLANK_VALUE
        self.space = spaces.Box(low, max(values), self.lens.shape, np.float32)

    def finish(self, windows: Any) -> Any:
        return windows


class OneHot:
    def __init__(self, batch: Batch, view: View | None = None) -> None:
        self.lens = batch.lens(view or batch.world.observed(), as_text=False)
        count = len(batch.world.palette)
        self._rows = _by_shown_code(batch, np.eye(count, dtype=np.uint8))
        self.space = spaces.Box(0, 1, (math.prod(self.lens.shape) * count,), np.uint8)

    def finish(self, windows: Board) -> Any:
        return self._rows.take(windows, axis=0).reshape(len(windows), -1)


class Egocentric(OneHot):
    """From anywhere inside the board's outer ring, its window shows all that is inside that ring."""

    def __init__(self, batch: Batch) -> None:
        is_whole = batch.world.observed() == "full"
        super().__init__(batch, max(3, 2 * max(batch.size) - 5) if is_whole else None)
        # Beyond the edge is wall, to the rules as well.
        self._rows[BLANK] = self._rows[self.lens.shown[0, WALL]]


class Ansi:
    def __init__(self, batch: Batch) -> None:
        self.lens = batch.lens(batch.world.observed())
        rows, columns = self.lens.shape
        self.space = Text(rows * (columns + 1) - 1, [" ", "\n", *batch.disguises.characters()])

    def finish(self, windows: Board) -> Any:
        return tuple(map(to_text, windows))


class Rgb:
    def __init__(self, batch: Batch) -> None:
        self.lens = batch.lens(batch.world.observed(), as_text=False)
        rows, columns = self.lens.shape
        self._colors = _by_shown_code(batch, np.array([tile.color for tile in batch.world.palette], np.uint8))
        self._scale = math.ceil(MIN_PIXELS / min(rows, columns))
        self.space = spaces.Box(0, 255, (rows * self._scale, columns * self._scale, 3), np.uint8)

    def finish(self, windows: Board) -> Any:
        return self._colors.take(windows, axis=0).repeat(self._scale, axis=2).repeat(self._scale, axis=1)


def _by_shown_code(batch: Batch, rows: np.ndarray) -> np.ndarray:
    """Returns a table from the codes that a lens shows to a row for each tile of the palette."""
    table = np.zeros((256, rows.shape[1]), rows.dtype)
    # The first disguise is written last, so that an arrow's row tells where it points on every turned board.
    for disguise in reversed(batch.disguises.turned):
        table[[ord(tile.character) for tile in disguise.palette]] = rows
    return table


Observer = Numeric | OneHot | Ansi | Rgb
_MODES: dict[str, type[Observer]] = {
    "numeric": Numeric,
    "one_hot": OneHot,
    "egocentric": Egocentric,
    "ansi": Ansi,
    "rgb": Rgb,
}


def make_observer(obs_mode: str, batch: Batch) -> Observer:
    require_known("obs_mode", obs_mode, _MODES)
    return _MODES[obs_mode](batch)
