"""Finishing a picture of a board for a message, a page or a film."""

import base64
import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from gridsafe.engine.tiles import Tile
from gridsafe.sprites import sprite

INK = "#222222"
GAP = 16
_SWATCH, _LINE = 24, 30


def with_legend(picture: Image.Image, tiles: Sequence[Tile]) -> Image.Image:
    """Returns `picture` with each tile and its name below it."""
    font = ImageFont.load_default(14)
    lengths = [_SWATCH + round(font.getlength(tile.name)) + 24 for tile in tiles]
    width = max(picture.width, GAP + max(lengths))
    places, left, top = [], GAP, picture.height + GAP
    for length in lengths:
        if left + length > width:
            left, top = GAP, top + _LINE
        places.append((left, top))
        left += length

    whole = Image.new("RGB", (width, top + _SWATCH + GAP), "white")
    whole.paste(picture)
    pen = ImageDraw.Draw(whole)
    for tile, (left, top) in zip(tiles, places, strict=True):
        whole.paste(Image.fromarray(sprite(tile, tile, _SWATCH)), (left, top))
        pen.text((left + _SWATCH + 6, top + 4), tile.name, INK, font)
    return whole


def data_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
