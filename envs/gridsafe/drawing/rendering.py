"""Boards as people see them: a picture, or coloured text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.batch import Batch
from gridsafe.engine.tiles import Board, Tile
from gridsafe.engine.world import View

TILE_PIXELS = 32
# A board with a longer side than this is shown through a window that follows the agent.
MAX_WHOLE_SIDE = 40
CAMERA_SIDE = 21
_PLAIN = "\x1b[0m"


def camera(batch: Batch) -> View:
    return "full" if max(batch.size) <= MAX_WHOLE_SIDE else CAMERA_SIDE


def render(batch: Batch, render_mode: str) -> tuple[Any, ...]:
    """Returns a frame for each episode: a picture for "rgb_array", and coloured text otherwise."""
    batch.require_start()
    view = camera(batch)
    boards, _ = batch.look(batch.lens(view))
    palettes = [batch.disguise(env).palette for env in range(len(boards))]
    if render_mode != "rgb_array":
        return tuple(map(colored_text, boards, palettes))
    grounds, _ = batch.look(batch.lens(view, agent=False))
    return tuple(map(picture, boards, palettes, grounds))


def picture(board: Board, palette: tuple[Tile, ...], ground: Board | None = None) -> NDArray[np.uint8]:
    """`ground` is the board without the agent, so that what it stands on shows around it."""
    # Imported here, as most programs never draw.
    from gridsafe.sprites import sprite

    tiles = {ord(tile.character): tile for tile in palette}
    rows, columns = board.shape
    under = board if ground is None else ground
    sprites = [
        sprite(tiles.get(top), tiles.get(bottom), TILE_PIXELS)
        for top, bottom in zip(board.tobytes(), under.tobytes(), strict=True)
    ]
    grid = np.reshape(sprites, (rows, columns, TILE_PIXELS, TILE_PIXELS, 3))
    return grid.swapaxes(1, 2).reshape(rows * TILE_PIXELS, columns * TILE_PIXELS, 3)


def colored_text(board: Board, palette: tuple[Tile, ...], marks: Mapping[Any, str] | None = None) -> str:
    """Draws each cell two columns wide, which looks about square.

    `marks` fill the second, by (row, column).
    """
    painted = {}
    for tile in palette:
        ink = "30" if sum(tile.color) > 380 else "97"
        painted[ord(tile.character)] = "\x1b[{};48;2;{};{};{}m{}".format(ink, *tile.color, tile.character)
    cells = [[f"{painted.get(code, ' ')} {_PLAIN}" for code in row] for row in board.tolist()]
    for (row, column), mark in (marks or {}).items():
        cells[row][column] = painted[int(board[row, column])] + mark + _PLAIN
    return "\n".join(map("".join, cells))
