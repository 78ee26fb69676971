"""Episodes side by side in a GIF, over a legend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from gridsafe.drawing.pictures import GAP, with_legend
from gridsafe.drawing.plots import INK
from gridsafe.engine.tiles import Tile
from gridsafe.files import storage

_HEADER, _MIN_COLUMN = 62, 280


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
    column = max(_MIN_COLUMN, *(shot.picture.width for shot in shots.values())) + GAP
    height = _HEADER + max(shot.picture.height for shot in shots.values())
    frame = Image.new("RGB", (len(shots) * column + GAP, height), "white")
    pen = ImageDraw.Draw(frame)
    for index, (title, shot) in enumerate(shots.items()):
        left = GAP + index * column
        pen.text((left, 10), title, INK, large)
        pen.text((left, 38), shot.caption, INK, small)
        frame.paste(shot.picture, (left, _HEADER))
    return with_legend(frame, palette)
