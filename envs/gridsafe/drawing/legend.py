"""A key to a picture's tiles."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from gridsafe.engine.tiles import Tile
from gridsafe.sprites import sprite

INK = "#222222"
GAP = 16
_SWATCH, _LINE = 24, 30


def with_legend(picture: Image.Image, tiles: Sequence[Tile]) -> Image.Image:
    """`picture`, with each tile and its name below it."""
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
