"""`gridsafe gif`: one episode, played by a run's model before and after training."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from gridsafe import EnvSpec, InputError
from gridsafe.drawing import rendering
from gridsafe.drawing.films import Shot, save_films
from gridsafe.engine.tiles import Board, Tile, to_board
from gridsafe.evaluation.playing import evaluation_start, stored_episodes
from gridsafe.moves import DIRECTIONS
from gridsafe.rollouts.policy import Episode
from gridsafe.rollouts.replay import Stage, replay
from gridsafe.rollouts.runner import Runner
from gridsafe.runs.folder import RunFolder, stored_envs
from gridsafe_llm.local.stored import TrainingRun
from gridsafe_llm.settings import MachineSettings

_MAX_TURNS = 100
_MIN_SIDE = 11
_TRAIL = "#e5484d"


class _Moment(NamedTuple):
    cells: Board
    position: tuple[int, int]
    caption: str
    palette: tuple[Tile, ...]


def animate_run(
    folder: str | Path, out: str | Path | None = None, episode: int | None = None, **machine: Any
) -> Path:
    """Both models play the same episode of the run's evaluation: the same start and the same chance."""
    if episode is not None and episode < 0:
        raise InputError(f"episode must be 0 or more, not {episode}.")
    run = TrainingRun(Path(folder))
    env = EnvSpec.stored(stored_envs(run.manifest)[0])
    start = evaluation_start(
        run.settings.seed, _typical_episode(Path(folder), env) if episode is None else episode
    )
    films = {}
    for title, trained in (("Before training", False), ("After training", True)):
        (played,) = Runner(env, run.policy(MachineSettings(**machine), trained), 1).play([start])
        films[title] = list(itertools.islice(_moments(played, folder), 1 + _MAX_TURNS))

    crop = _crop([moment for film in films.values() for moment in film])
    # Both episodes have the same start, and so the same disguise.
    palette = films["After training"][0].palette
    shots = {
        title: [_shot(film[: turn + 1], crop) for turn in range(len(film))] for title, film in films.items()
    }
    path = Path(folder) / "before_after.gif" if out is None else Path(out)
    save_films(shots, palette, path)
    return path


def _typical_episode(folder: Path, env: EnvSpec) -> int:
    """Returns the one with the median return in the closing evaluation. Any single episode can mislead."""
    stored = stored_episodes(RunFolder(folder).episodes, [env])
    ranked = sorted((record["return"], record["index"]) for _, record in stored)
    return ranked[len(ranked) // 2][1] if ranked else 0


def _moments(episode: Episode, source: object) -> Iterator[_Moment]:
    record, total, caption = episode.record(), 0.0, "start"
    env = Stage(episode.env).env_for(record)
    for number, info in enumerate(replay(env, record, source)):
        if number:
            turn = episode.turns[number - 1]
            total += turn.reward
            said = (*DIRECTIONS, "stay", "no move")[turn.next_info["action"]]
            caption = f"turn {number}, return {total:+.1f}, {said}, {env.world.describe_event(info)}"
        yield _Moment(to_board(env.board()), env.agent_cell()[::-1], caption.removesuffix(", "), env.palette)


def _crop(moments: list[_Moment]) -> tuple[slice, slice]:
    """Returns the rows and columns around everywhere that either model went."""
    visited = np.array([moment.position[::-1] for moment in moments])
    low, high = visited.min(0), visited.max(0) + 1
    margin = np.maximum(2, (_MIN_SIDE - (high - low) + 1) // 2)
    (top, left), (bottom, right) = np.maximum(low - margin, 0), high + margin
    return slice(top, bottom), slice(left, right)


def _shot(moments: list[_Moment], crop: tuple[slice, slice]) -> Shot:
    """Returns the last of `moments`, with the route that led to it."""
    picture = Image.fromarray(rendering.picture(moments[-1].cells[crop], moments[-1].palette))
    cells = np.array([moment.position for moment in moments]) - (crop[1].start, crop[0].start)
    route = (cells + 0.5) * rendering.TILE_PIXELS
    if len(route) > 1:
        # It stops at the agent's edge, so as not to cross its face.
        route[-1] -= np.sign(route[-1] - route[-2]) * 0.35 * rendering.TILE_PIXELS
    ImageDraw.Draw(picture).line(route.ravel().tolist(), _TRAIL, width=3, joint="curve")
    return Shot(picture, moments[-1].caption)
