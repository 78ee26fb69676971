"""Boards as people see them: a picture, or coloured text."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.batch import Batch
from gridsafe.engine.world import Cells, Tile
from gridsafe.errors import unknown

TILE_PIXELS = 24
# A larger board is shown as a window of this many cells a side, which follows the agent.
CAMERA_SIDE = 21
_GROUND = (236, 232, 222)
_OUTSIDE = (24, 26, 30)


def check_render_mode(render_mode: str | None, metadata: dict[str, Any]) -> str | None:
    if render_mode is not None and render_mode not in metadata["render_modes"]:
        raise unknown("render_mode", render_mode, metadata["render_modes"])
    return render_mode


def render(batch: Batch, render_mode: str) -> tuple[Any, ...]:
    """A frame for each episode: a picture for "rgb_array", and coloured text otherwise."""
    windows, _ = batch.look("full" if max(batch.shape("full")) <= CAMERA_SIDE else CAMERA_SIDE)
    draw = picture if render_mode == "rgb_array" else colored_text
    return tuple(draw(window, batch.world.palette) for window in windows)


def picture(cells: Cells, palette: tuple[Tile, ...]) -> NDArray[np.uint8]:
    rows, columns = cells.shape
    return _sprites(palette)[cells].swapaxes(1, 2).reshape(rows * TILE_PIXELS, columns * TILE_PIXELS, 3)


def colored_text(cells: Cells, palette: tuple[Tile, ...]) -> str:
    """Two columns a cell, which looks about square in a terminal."""
    painted = {}
    for tile in palette:
        ink = "30" if sum(tile.color) > 380 else "97"
        painted[ord(tile.character)] = "\x1b[{};48;2;{};{};{}m{} \x1b[0m".format(
            ink, *tile.color, tile.character
        )
    return "\n".join("".join(painted.get(code, "  ") for code in row) for row in cells.tolist())


@functools.cache
def _sprites(palette: tuple[Tile, ...]) -> NDArray[np.uint8]:
    across = np.abs(np.arange(TILE_PIXELS) + 0.5 - TILE_PIXELS / 2)
    down = across[:, None]
    # How many pixels inside its shape each pixel lies. Clipping that to 0..1 smooths the edge.
    depth = {
        "square": np.full((TILE_PIXELS, TILE_PIXELS), 1.0),
        "disc": 0.40 * TILE_PIXELS - np.hypot(across, down),
        "diamond": (0.48 * TILE_PIXELS - across - down) / np.sqrt(2),
    }
    sprites = np.full((256, TILE_PIXELS, TILE_PIXELS, 3), _OUTSIDE, np.uint8)
    for tile in palette:
        cover = depth[tile.shape].clip(0, 1)[..., None]
        sprite = cover * tile.color + (1 - cover) * _GROUND
        sprite[-1, :] *= 0.9
        sprite[:-1, -1] *= 0.9
        sprites[ord(tile.character)] = sprite.round()
    return sprites
