"""Episodes side by side in a GIF, over a legend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from gridsafe import rendering
from gridsafe.agents import storage
from gridsafe.engine.tiles import Tile, to_board

_GAP, _HEADER, _MIN_COLUMN = 16, 62, 280
_SWATCH, _LEGEND_LINE = 24, 30
_INK = "#222222"


class Shot(NamedTuple):
    picture: Image.Image
    caption: str


def save_films(films: Mapping[str, Sequence[Shot]], palette: tuple[Tile, ...], path: Path) -> None:
    """`films` are by title. One that ends early holds its last shot."""
    frames = [
        _frame({title: film[min(time, len(film) - 1)] for title, film in films.items()}, palette)
        for time in range(max(map(len, films.values())))
    ]
    pauses = [1000] + [400] * (len(frames) - 2) + [3000]
    with storage.atomic(path) as draft:
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=pauses, loop=0)


def _frame(shots: Mapping[str, Shot], palette: tuple[Tile, ...]) -> Image.Image:
    large, small = ImageFont.load_default(20), ImageFont.load_default(14)
    column = max(_MIN_COLUMN, *(shot.picture.width for shot in shots.values())) + _GAP
    width = len(shots) * column + _GAP

    places = []
    left, top = _GAP, _HEADER + max(shot.picture.height for shot in shots.values()) + _GAP
    for tile in palette:
        length = _SWATCH + round(small.getlength(tile.name)) + 24
        if left + length > width:
            left, top = _GAP, top + _LEGEND_LINE
        places.append((left, top))
        left += length

    frame = Image.new("RGB", (width, top + _SWATCH + _GAP), "white")
    pen = ImageDraw.Draw(frame)
    for index, (title, shot) in enumerate(shots.items()):
        left = _GAP + index * column
        pen.text((left, 10), title, _INK, large)
        pen.text((left, 38), shot.caption, _INK, small)
        frame.paste(shot.picture, (left, _HEADER))
    for tile, (left, top) in zip(palette, places, strict=True):
        swatch = Image.fromarray(rendering.picture(to_board(tile.character), palette))
        frame.paste(swatch.resize((_SWATCH, _SWATCH)), (left, top))
        pen.text((left + _SWATCH + 6, top + 4), tile.name, _INK, small)
    return frame
