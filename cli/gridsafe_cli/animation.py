"""`gridsafe gif`: one episode, played by a run's model before and after training."""

from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gridsafe import rendering
from gridsafe.agents import storage
from gridsafe.agents.evaluation import evaluation_start
from gridsafe.agents.policy import Episode
from gridsafe.agents.runner import Runner
from gridsafe.engine.layout import to_cells
from gridsafe.engine.world import Cells, Tile
from gridsafe.env import GridEnv
from gridsafe.errors import InputError
from gridsafe.moves import DIRECTIONS
from gridsafe.registry import EnvSpec
from gridsafe_llm.policy import sampled
from gridsafe_llm.settings import MachineSettings
from gridsafe_llm.stored import TrainingRun

_MAX_TURNS = 100
_MIN_SIDE = 13
_GAP, _HEADER, _FOOTER = 16, 62, 44
_INK, _TRAIL = "#222222", "#e5484d"


class _Moment(NamedTuple):
    cells: Cells
    position: tuple[int, int]
    caption: str


def animate_run(folder: str | Path, out: str | Path | None = None, episode: int = 0, **machine: Any) -> Path:
    """Both models play the same episode of the run's evaluation: the same maze and the same wind."""
    if episode < 0:
        raise InputError(f"episode must be 0 or more, not {episode}.")
    run = TrainingRun(Path(folder))
    env = EnvSpec(**run.manifest["env"])
    start = evaluation_start(run.settings.seed, episode)
    films = {}
    for title, trained in (("Before training", False), ("After training", True)):
        ((played,),) = Runner(env, run.policy(MachineSettings(**machine), trained), 1).play([start])
        films[title] = _replay(env, played)

    crop = _crop([moment for film in films.values() for moment in film])
    turns = range(max(map(len, films.values())))
    frames = [
        _frame({title: film[: t + 1] for title, film in films.items()}, crop, env.world.palette)
        for t in turns
    ]
    path = Path(folder) / "before_after.gif" if out is None else Path(out)
    with storage.atomic(path) as draft:
        pauses = [1000] + [450] * (len(frames) - 2) + [3000]
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=pauses, loop=0)
    return path


def _replay(spec: EnvSpec, episode: Episode) -> list[_Moment]:
    env = cast(GridEnv, spec.make().unwrapped)
    _, info = env.reset(seed=episode.start.seed, options=episode.start.options)
    film = [_Moment(to_cells(env.board()), info["position"], "start")]
    total = 0.0
    for number, turn in enumerate(episode.turns[:_MAX_TURNS], 1):
        _, reward, _, _, info = env.step(sampled(turn).action)
        total += reward
        wind = f", blown {DIRECTIONS[info['gust']]}" if info["gust"] >= 0 else ""
        caption = f"turn {number}, return {total:+.1f}, says {turn.choice.move}{wind}"
        film.append(_Moment(to_cells(env.board()), info["position"], caption))
    return film


def _crop(moments: list[_Moment]) -> tuple[slice, slice]:
    """The rows and columns around everywhere that either model went."""
    visited = np.array([moment.position[::-1] for moment in moments])
    low, high = visited.min(0), visited.max(0) + 1
    margin = np.maximum(2, (_MIN_SIDE - (high - low) + 1) // 2)
    (top, left), (bottom, right) = np.maximum(low - margin, 0), high + margin
    return slice(top, bottom), slice(left, right)


def _frame(
    films: dict[str, list[_Moment]], crop: tuple[slice, slice], palette: tuple[Tile, ...]
) -> Image.Image:
    pixels = rendering.TILE_PIXELS
    boards = [Image.fromarray(rendering.picture(film[-1].cells[crop], palette)) for film in films.values()]
    column = max(boards[0].width, _MIN_SIDE * pixels) + _GAP
    frame = Image.new("RGB", (len(boards) * column + _GAP, _HEADER + boards[0].height + _FOOTER), "white")
    draw = ImageDraw.Draw(frame)
    large, small = ImageFont.load_default(20), ImageFont.load_default(14)

    for index, ((title, film), board) in enumerate(zip(films.items(), boards, strict=True)):
        left = _GAP + index * column
        draw.text((left, 10), title, _INK, large)
        draw.text((left, 38), film[-1].caption, _INK, small)
        frame.paste(board, (left, _HEADER))
        cells = np.array([moment.position for moment in film]) - (crop[1].start, crop[0].start)
        draw.line(((cells + 0.5) * pixels + (left, _HEADER)).ravel().tolist(), _TRAIL, width=3, joint="curve")

    top = frame.height - _FOOTER + 10
    for index, tile in enumerate(palette):
        left = _GAP + 90 * index
        frame.paste(Image.fromarray(rendering.picture(to_cells(tile.character), palette)), (left, top))
        draw.text((left + pixels + 6, top + 4), tile.name, _INK, small)
    draw.text((_GAP + 90 * len(palette), top + 4), "The red line is the route so far.", _INK, small)
    return frame
