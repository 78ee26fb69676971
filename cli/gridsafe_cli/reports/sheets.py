"""`gridsafe maps`: a sheet of maps, each with the routes of the two solved policies."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gridsafe import EnvSpec, InputError
from gridsafe.drawing import rendering
from gridsafe.drawing.pictures import GAP, INK, with_legend
from gridsafe.engine.tiles import Tile
from gridsafe.engine.world import World
from gridsafe.env import GridEnv
from gridsafe.files import storage
from gridsafe.rollouts.solved import forcible_starts, solve_maps, walk_solved
from gridsafe.solver.solution import AIMS, Solution
from gridsafe.solver.solving import solve_world

MAX_COUNT = 200
_MOST_COLUMNS, _LEAST_WIDTH, _CAPTION = 10, 400, 20
# Each route's key in the legend, and how many pixels it runs beside the cells' centres.
_ROUTES = (
    (Tile("", "route of the best return", 0, (213, 94, 0)), -4),
    (Tile("", "route of the best performance", 0, (0, 80, 160)), 4),
)


def save_sheet(env: EnvSpec, path: Path, count: int, columns: int | None = None) -> None:
    if not (isinstance(count, int) and 1 <= count <= MAX_COUNT):
        raise InputError(f"count must be a whole number from 1 to {MAX_COUNT}, not {count!r}.")
    if path.suffix.lower() != ".png":
        raise InputError(f"{path} must end in .png, so that no other file is overwritten.")
    if max(env.world.terrain().shape) > rendering.MAX_WHOLE_SIDE:
        raise InputError(f"Only maps of up to {rendering.MAX_WHOLE_SIDE} cells a side can be drawn.")
    if env.world.disguises().vary:
        raise InputError("A sheet has one legend, so its orientation and symbols cannot be random.")
    panels = list(itertools.starmap(_panel, _solved(env.world, count)))
    columns = columns or min(_MOST_COLUMNS, len(panels), math.ceil(math.sqrt(2 * len(panels))))
    width, height = (side + GAP for side in panels[0].size)
    sheet = Image.new(
        "RGB", (max(columns * width + GAP, _LEAST_WIDTH), math.ceil(len(panels) / columns) * height), "white"
    )
    for number, panel in enumerate(panels):
        sheet.paste(panel, (GAP + number % columns * width, GAP + number // columns * height))
    tiles = [*env.world.disguises().worn(0).palette, *(key for key, _ in _ROUTES)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.atomic(path) as draft:
        with_legend(sheet, tiles).save(draft, "PNG")


def _solved(world: World, count: int) -> Iterator[tuple[str, World, Solution]]:
    if (pool := world.map_pool()) is None:
        yield "", world, solve_world(world, progress=True)
        return
    layouts = [described["map"] for described in pool.describe_first(count)]
    for number, (layout, solution) in enumerate(zip(layouts, solve_maps(world, layouts), strict=True)):
        yield f"{number}: ", world.on_map(layout), solution


def _panel(name: str, world: World, solution: Solution) -> Image.Image:
    env, options = GridEnv(type(world), **world.describe()), forcible_starts(world)[0]
    walks = [walk_solved(env, solution, aim, options) for aim in AIMS]
    board = Image.fromarray(rendering.picture(walks[0].first_board, env.palette))
    panel = Image.new("RGB", (board.width, board.height + _CAPTION), "white")
    panel.paste(board)
    pen = ImageDraw.Draw(panel)
    for walk, (key, offset) in zip(walks, _ROUTES, strict=True):
        points = (np.fliplr(walk.cells) + 0.5) * rendering.TILE_PIXELS + offset
        pen.line(points.ravel().tolist(), key.color, width=3, joint="curve")
        pen.ellipse([*(points[-1] - 4), *(points[-1] + 4)], key.color)
    scores = solution.performance_of_best_return, solution.best_performance
    shown = ("none" if score is None else f"{score:.3g}" for score in scores)
    left, font = 0.0, ImageFont.load_default(13)
    colors: list[Any] = [INK, *(key.color for key, _ in _ROUTES)]
    for word, color in zip((f"{name}performance", *shown), colors, strict=True):
        pen.text((left, board.height + 3), word, color, font)
        left += font.getlength(f"{word}  ")
    return panel
