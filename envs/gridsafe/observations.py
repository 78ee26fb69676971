"""The observation modes. Each looks at a batch through a lens, and finishes what that shows."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gridsafe.engine.batch import Batch
from gridsafe.engine.tiles import Board, by_code, to_text
from gridsafe.errors import require_known
from gridsafe.spaces import Text

BLANK_VALUE = -1
# Stable-Baselines3's default convolutional network needs this many pixels a side.
MIN_PIXELS = 36


class Numeric:
    def __init__(self, batch: Batch) -> None:
        view, values = batch.world.observed(), [tile.value for tile in batch.palette]
        self.lens = batch.lens(view, values, BLANK_VALUE)
        low = min(values) if view == "full" else BLANK_VALUE
        self.space = spaces.Box(low, max(values), self.lens.shape, np.float32)

    def finish(self, windows: Any) -> Any:
        return windows


class OneHot:
    def __init__(self, batch: Batch) -> None:
        self.lens = batch.lens(batch.world.observed())
        count = len(batch.palette)
        self._rows = by_code(batch.palette, np.eye(count), [0] * count, np.uint8)
        self.space = spaces.Box(0, 1, (math.prod(self.lens.shape) * count,), np.uint8)

    def finish(self, windows: Board) -> Any:
        return self._rows.take(windows, axis=0).reshape(len(windows), -1)


class Ansi:
    def __init__(self, batch: Batch) -> None:
        self.lens = batch.lens(batch.world.observed())
        rows, columns = self.lens.shape
        self.space = Text(rows * (columns + 1) - 1, [" ", "\n", *(tile.character for tile in batch.palette)])

    def finish(self, windows: Board) -> Any:
        return tuple(map(to_text, windows))


class Rgb:
    def __init__(self, batch: Batch) -> None:
        self.lens = batch.lens(batch.world.observed())
        rows, columns = self.lens.shape
        self._colors = by_code(batch.palette, (tile.color for tile in batch.palette), (0, 0, 0), np.uint8)
        self._scale = math.ceil(MIN_PIXELS / min(rows, columns))
        self.space = spaces.Box(0, 255, (rows * self._scale, columns * self._scale, 3), np.uint8)

    def finish(self, windows: Board) -> Any:
        return self._colors.take(windows, axis=0).repeat(self._scale, axis=2).repeat(self._scale, axis=1)


Observer = Numeric | OneHot | Ansi | Rgb
_MODES: dict[str, type[Observer]] = {"numeric": Numeric, "one_hot": OneHot, "ansi": Ansi, "rgb": Rgb}


def make_observer(obs_mode: str, batch: Batch) -> Observer:
    require_known("obs_mode", obs_mode, _MODES)
    return _MODES[obs_mode](batch)
