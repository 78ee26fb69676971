"""The three observation modes, each made from a batch of windows."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gridsafe.engine.layout import to_text
from gridsafe.engine.world import Cells, Tile
from gridsafe.errors import unknown
from gridsafe.spaces import Text

BLANK_VALUE = -1
# Stable-Baselines3's default convolutional network needs this many pixels a side.
MIN_PIXELS = 36


class Numeric:
    def __init__(self, palette: tuple[Tile, ...], shape: tuple[int, int]) -> None:
        self._values = np.full(256, BLANK_VALUE, np.float32)
        for tile in palette:
            self._values[ord(tile.character)] = tile.value
        self.space = spaces.Box(self._values.min(), self._values.max(), shape, np.float32)

    def __call__(self, windows: Cells) -> Any:
        return self._values.take(windows)


class Ansi:
    def __init__(self, palette: tuple[Tile, ...], shape: tuple[int, int]) -> None:
        self.space = Text(shape[0] * (shape[1] + 1) - 1, [" ", "\n", *(tile.character for tile in palette)])

    def __call__(self, windows: Cells) -> Any:
        return tuple(map(to_text, windows))


class Rgb:
    def __init__(self, palette: tuple[Tile, ...], shape: tuple[int, int]) -> None:
        self._colors = np.zeros((256, 3), np.uint8)
        for tile in palette:
            self._colors[ord(tile.character)] = tile.color
        self._scale = math.ceil(MIN_PIXELS / min(shape))
        self.space = spaces.Box(0, 255, (shape[0] * self._scale, shape[1] * self._scale, 3), np.uint8)

    def __call__(self, windows: Cells) -> Any:
        return self._colors.take(windows, axis=0).repeat(self._scale, axis=2).repeat(self._scale, axis=1)


Observer = Numeric | Ansi | Rgb
_MODES: dict[str, type[Observer]] = {"numeric": Numeric, "ansi": Ansi, "rgb": Rgb}


def make_observer(obs_mode: str, palette: tuple[Tile, ...], shape: tuple[int, int]) -> Observer:
    if obs_mode not in _MODES:
        raise unknown("obs_mode", obs_mode, _MODES)
    return _MODES[obs_mode](palette, shape)
