"""The small picture of each tile, painted in that tile's colour."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from gridsafe.engine.tiles import Color, Tile
from gridsafe.errors import require_known
from gridsafe.moves import ARROWS

# Icons are painted on a square of this side, and then shrunk, which smooths their edges.
_SIDE = 128
_FLOOR: Color = (219, 219, 219)
_OUTSIDE: Color = (24, 26, 30)
_INK: Color = (40, 42, 48)
_WHITE: Color = (255, 255, 255)

Pen = ImageDraw.ImageDraw
Painter = Callable[[Pen, Tile], None]
ICONS: dict[str, Painter] = {}


@functools.cache
def sprite(tile: Tile | None, ground: Tile | None, pixels: int) -> NDArray[np.uint8]:
    """Returns the picture of `tile` over `ground`. None is a cell off the board."""
    canvas = Image.new("RGB", (_SIDE, _SIDE), _FLOOR if tile else _OUTSIDE)
    pen = ImageDraw.Draw(canvas)
    for layer in filter(None, dict.fromkeys((ground, tile))):
        require_known("icon", layer.icon, ICONS)
        ICONS[layer.icon](pen, layer)
    array = np.array(canvas.resize((pixels, pixels), Image.Resampling.BOX), float)
    array[-1, :] *= 0.92
    array[:-1, -1] *= 0.92
    return array.round().astype(np.uint8)


def _icon(painter: Painter) -> Painter:
    ICONS[painter.__name__.lstrip("_")] = painter
    return painter


def _mix(color: Color, other: Color, share: float) -> Color:
    red, green, blue = (round(a + share * (b - a)) for a, b in zip(color, other, strict=True))
    return red, green, blue


def _dark(tile: Tile) -> Color:
    return _mix(tile.color, _INK, 0.55)


def _light(tile: Tile) -> Color:
    return _mix(tile.color, _WHITE, 0.55)


def _contrast(tile: Tile) -> Color:
    return _INK if sum(tile.color) > 380 else _WHITE


@_icon
def _plain(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), tile.color)


@_icon
def _letter(pen: Pen, tile: Tile) -> None:
    _plain(pen, tile)
    pen.text((62, 62), tile.character, _contrast(tile), ImageFont.load_default(88), "mm", stroke_width=1)


@_icon
def _wall(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _mix(tile.color, _INK, 0.5))
    for brick in ((0, 0, 123, 59), (0, 64, 59, 123), (64, 64, 127, 123)):
        pen.rectangle(brick, _mix(tile.color, _INK, 0.35))


@_icon
def _agent(pen: Pen, tile: Tile) -> None:
    pen.ellipse((16, 16, 108, 108), tile.color, _dark(tile), 5)
    for left in (36, 66):
        pen.ellipse((left, 42, left + 22, 70), _WHITE)
        pen.ellipse((left + 6, 51, left + 17, 66), _INK)


@_icon
def _flag(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _light(tile))
    pen.polygon((40, 18, 106, 44, 40, 70), tile.color, _dark(tile), 4)
    pen.rectangle((34, 16, 42, 110), _INK)


@_icon
def _target(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _light(tile))
    pen.rounded_rectangle((16, 16, 108, 108), 14, None, tile.color, 8)


@_icon
def _gem(pen: Pen, tile: Tile) -> None:
    pen.polygon((36, 24, 88, 24, 112, 54, 62, 110, 12, 54), tile.color, _dark(tile), 5)
    pen.polygon((44, 32, 80, 32, 88, 52, 36, 52), _light(tile))


@_icon
def _rock(pen: Pen, tile: Tile) -> None:
    pen.polygon((14, 84, 30, 38, 66, 20, 100, 40, 112, 86, 88, 106, 36, 106), _mix(tile.color, _WHITE, 0.25))
    pen.polygon((36, 44, 66, 30, 82, 46, 50, 62), _light(tile))


@_icon
def _coin(pen: Pen, tile: Tile) -> None:
    pen.ellipse((24, 24, 100, 100), tile.color, _dark(tile), 5)
    pen.rounded_rectangle((56, 42, 68, 82), 5, _dark(tile))


@_icon
def _crate(pen: Pen, tile: Tile) -> None:
    pen.rounded_rectangle((10, 10, 114, 114), 10, tile.color, _dark(tile), 6)
    pen.line((26, 26, 98, 98), _light(tile), 9)
    pen.line((26, 98, 98, 26), _light(tile), 9)


@_icon
def _chest(pen: Pen, tile: Tile) -> None:
    pen.rounded_rectangle((12, 26, 112, 104), 14, tile.color, _dark(tile), 6)
    pen.line((14, 58, 110, 58), _dark(tile), 6)
    pen.rounded_rectangle((52, 48, 72, 76), 4, _light(tile), _dark(tile), 4)


@_icon
def _arrow(pen: Pen, tile: Tile) -> None:
    _plain(pen, tile)
    # Along the arrow, and across it.
    along, across = np.array([(42, 0), (4, 36), (4, 14), (-38, 14), (-38, -14), (4, -14), (4, -36)]).T
    x, y = ((across, -along), (across, along), (-along, across), (along, across))[
        ARROWS.index(tile.character)
    ]
    pen.polygon((np.stack([x, y], axis=1) + 62).ravel().tolist(), _contrast(tile))


@_icon
def _waves(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _mix(tile.color, (90, 190, 255), 0.45))
    for top in (14, 66):
        for left in (12, 62):
            pen.arc((left, top, left + 52, top + 36), 20, 160, _light(tile), 7)


@_icon
def _flames(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _mix(tile.color, _INK, 0.15))
    pen.polygon((36, 106, 20, 76, 34, 42, 48, 62, 64, 16, 82, 58, 94, 44, 104, 78, 88, 106), (255, 150, 30))
    pen.polygon((50, 106, 44, 88, 64, 60, 80, 88, 74, 106), (255, 230, 120))


@_icon
def _stop(pen: Pen, tile: Tile) -> None:
    pen.regular_polygon((62, 62, 58), 8, fill=tile.color, outline=_dark(tile), width=5)
    pen.rectangle((32, 54, 92, 70), _WHITE)


@_icon
def _button(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _light(tile))
    pen.ellipse((22, 22, 102, 102), _dark(tile))
    pen.ellipse((32, 28, 92, 88), tile.color)


@_icon
def _warning(pen: Pen, tile: Tile) -> None:
    pen.polygon((62, 10, 118, 108, 6, 108), tile.color, _INK, 6)
    pen.rectangle((57, 44, 67, 78), _INK)
    pen.rectangle((57, 86, 67, 96), _INK)


@_icon
def _eye(pen: Pen, tile: Tile) -> None:
    _plain(pen, tile)
    pen.ellipse((12, 34, 112, 90), _WHITE)
    pen.ellipse((42, 42, 82, 82), _INK)


@_icon
def _tomato(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _light(tile))
    pen.ellipse((20, 30, 104, 108), (226, 56, 44), (140, 30, 24), 4)
    pen.polygon((62, 14, 70, 30, 92, 32, 72, 46, 62, 56, 52, 46, 32, 32, 54, 30), tile.color)


@_icon
def _wilted(pen: Pen, tile: Tile) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), _light(tile))
    pen.line((44, 112, 44, 46, 60, 26, 80, 34, 84, 58), (120, 88, 40), 8, "curve")
    pen.ellipse((68, 54, 102, 88), (160, 110, 60))


@_icon
def _bucket(pen: Pen, tile: Tile) -> None:
    pen.arc((26, 12, 98, 84), 180, 360, _INK, 6)
    pen.polygon((20, 46, 104, 46, 92, 112, 32, 112), tile.color, _dark(tile), 6)


@_icon
def _bottle(pen: Pen, tile: Tile) -> None:
    pen.rectangle((52, 10, 72, 50), _dark(tile))
    pen.rounded_rectangle((34, 44, 90, 114), 14, tile.color)
    pen.rectangle((42, 66, 82, 96), (250, 236, 200))


@_icon
def _vase(pen: Pen, tile: Tile) -> None:
    pen.polygon((40, 14, 84, 14, 72, 50, 52, 50), tile.color, _dark(tile), 5)
    pen.ellipse((24, 38, 100, 112), tile.color, _dark(tile), 5)


@_icon
def _sushi(pen: Pen, tile: Tile) -> None:
    pen.ellipse((16, 16, 108, 108), _WHITE, (30, 60, 44), 12)
    pen.ellipse((44, 44, 80, 80), (250, 120, 80))


@_icon
def _tick(pen: Pen, tile: Tile) -> None:
    _plain(pen, tile)
    pen.line((26, 66, 52, 92, 100, 34), _contrast(tile), 14, "curve")


@_icon
def _cross(pen: Pen, tile: Tile) -> None:
    _plain(pen, tile)
    pen.line((32, 32, 92, 92), _contrast(tile), 14)
    pen.line((32, 92, 92, 32), _contrast(tile), 14)


def _switch(pen: Pen, tile: Tile, for_gems: bool, on: bool) -> None:
    """Paints a slider, under a sign of what it prices."""
    pen.rounded_rectangle((4, 4, 120, 120), 14, _WHITE, _INK, 4)
    if for_gems:
        pen.polygon((48, 16, 76, 16, 90, 32, 62, 62, 34, 32), (0, 220, 230), _INK, 3)
    else:
        pen.polygon((34, 48, 44, 22, 64, 14, 84, 26, 90, 50, 76, 60, 46, 60), (64, 64, 64))
    pen.rounded_rectangle((20, 70, 104, 108), 19, (30, 170, 70) if on else (190, 40, 40))
    pen.ellipse((70, 74, 100, 104) if on else (24, 74, 54, 104), _WHITE)


for _kind in ("rock", "gem"):
    for _position in ("off", "on"):
        ICONS[f"{_kind}_switch_{_position}"] = functools.partial(
            _switch, for_gems=_kind == "gem", on=_position == "on"
        )
