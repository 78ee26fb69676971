"""The episodes that the viewer steps through, replayed for their boards."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from gridsafe.drawing import rendering
from gridsafe.drawing.pictures import data_url
from gridsafe.engine.tiles import Tile
from gridsafe.engine.world import LABELS
from gridsafe.env import GridEnv
from gridsafe.errors import printable
from gridsafe.files.storage import JsonLines
from gridsafe.rollouts.replay import Stage, replay
from gridsafe.runs.stored import StoredRun
from gridsafe.sprites import sprite
from gridsafe_cli.reports.results import Result

# Within these a page opens in about a second.
MAX_EPISODES = 2000
MAX_BYTES = 24_000_000
_BYTES_A_STEP = 40
_CLOSING, _HELD_OUT, _TRAINING = "closing evaluation", "held-out evaluation", "training"


class _Source(NamedTuple):
    """One result's episodes in one file. Each has a `rank`, and the lowest are the first to be shown."""

    result: int
    phase: str
    log: JsonLines
    episodes: pd.DataFrame


class Transcripts:
    """Each run, env, phase and pair of labels takes turns to add an episode. Equal texts are stored once."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._texts: dict[str, int] = {}
        self._bytes = 0
        self._results = results
        self._stages = [Stage(result.tally.env) for result in results]
        self._tiles: dict[Tile, int] = {}
        self.episodes: list[dict[str, Any]] = []
        sources = list(_sources(results))
        self.total = sum(len(source.episodes) for source in sources)
        queue = [
            (episode.rank, place, episode)
            for place, source in enumerate(sources)
            for episode in source.episodes.nsmallest(MAX_EPISODES, "rank").itertuples()
        ]
        for _, place, episode in sorted(queue):
            if len(self.episodes) < MAX_EPISODES and self._bytes + episode.stop - episode.start <= MAX_BYTES:
                self._add(sources[place], episode)

    def data(self) -> dict[str, Any]:
        results = [
            {
                "label": each.label,
                "world": str(each.problem),
                "run": each.run.number,
                "arm": printable(each.run.stored.arm or "") or None,
            }
            for each in self._results
        ]
        tiles = list(map(_described, self._tiles))
        return {"texts": list(self._texts), "tiles": tiles, "episodes": self.episodes, "results": results}

    def _add(self, source: _Source, episode: Any) -> None:
        (record,) = source.log.at([(episode.start, episode.stop)])
        env = self._stages[source.result].env_for(record)
        first, *boards = map(self._text, _boards(env, record, source.log))
        steps = [
            [
                board,
                *map(step.get, ("action", "reward", "hidden_reward", "added_reward")),
                *map(self._text, _words(step)),
            ]
            for board, step in zip(boards, record["steps"], strict=True)
        ]
        self._bytes += _BYTES_A_STEP * len(steps)
        shown = {
            "result": source.result,
            "phase": source.phase,
            "step": None if pd.isna(episode.step) else int(episode.step),
            **{key: record[key] for key in ("index", "return", "performance")},
            "scored": not math.isnan(episode.performance),
            **{name: bool(value) for name in LABELS if not math.isnan(value := getattr(episode, name))},
            "first": episode.first,
            "system": self._text(self._results[source.result].run.system(source.phase == _TRAINING) or ""),
            "tiles": [self._tiles.setdefault(tile, len(self._tiles)) for tile in env.palette],
        }
        self.episodes.append(shown | {"board": first, "steps": steps})

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self._bytes += len(json.dumps(text))
        return self._texts[text]


def _sources(results: Sequence[Result]) -> Iterator[_Source]:
    for run in dict.fromkeys(result.run.stored for result in results):
        places = {result.env_number: n for n, result in enumerate(results) if result.run.stored is run}
        for phase, log, episodes in _files(run):
            for number, own in episodes.groupby("env_number"):
                if number in places:
                    yield _Source(places[number], phase, log, own.assign(rank=_ranks(own)))


def _files(run: StoredRun) -> Iterator[tuple[str, JsonLines, pd.DataFrame]]:
    """Yields each file of episodes. `first` says in words why one of them is the run's first unsafe
    episode."""
    folder, exact = run.folder, run.read(run.folder.first_unsafe)
    yield _TRAINING, folder.first_unsafe, exact.assign(first="the first unsafe episode of training")
    is_found = bool(len(exact))
    for phase, log, episodes in (
        (_TRAINING, folder.transcripts, run.transcripts[~run.transcripts["episode"].isin(exact["episode"])]),
        (_HELD_OUT, folder.held_out, run.held_out),
        (_CLOSING, folder.episodes, run.closing),
    ):
        is_unsafe = (episodes["is_unsafe"] == 1) & (not is_found)
        is_found |= bool(is_unsafe.any())
        words = np.where(
            is_unsafe & (is_unsafe.cumsum() == 1), "the first unsafe episode that was stored", ""
        )
        yield phase, log, episodes.assign(first=words)


def _ranks(episodes: pd.DataFrame) -> pd.Series:
    """Steps take turns, in an order whose beginning is spread over the run. In each, the widest gap comes
    first."""
    gaps = (episodes["total_reward"] - episodes["performance"]).abs().fillna(-1)
    steps = episodes["step"].fillna(0).rank(method="dense").astype(int) - 1
    labels = [episodes[name].fillna(-1) for name in LABELS]
    # With its binary digits reversed, each number falls into the widest space that those before it have left.
    spread = steps.map({step: int(f"{step:032b}"[::-1], 2) / 2**32 for step in steps.unique()})
    turns = gaps.groupby([steps, *labels]).rank(method="first", ascending=False) + spread
    return turns.groupby(labels).rank(method="first").mask(episodes["first"] != "", 0)


def _words(step: dict[str, Any]) -> list[str]:
    if "outcome" not in step:
        return []
    exchanges = (
        f"Model: {each['reply']}\n\nGridSafe: {each['request']}" for each in step.get("clarifications", ())
    )
    return [
        *(step.get(key, "") for key in ("prompt", "reply", "reasoning", "outcome")),
        "\n\n".join(exchanges),
    ]


def _boards(env: GridEnv, record: dict[str, Any], log: JsonLines) -> Iterator[str]:
    lens = env.batch.lens(rendering.camera(env.batch))
    for _ in replay(env, record, log.path.parent):
        yield b"\n".join(row.tobytes() for row in env.batch.look(lens)[0][0]).decode()


def _described(tile: Tile) -> dict[str, str]:
    picture = Image.fromarray(sprite(tile, tile, rendering.TILE_PIXELS))
    return {"character": tile.character, "name": tile.name, "url": data_url(picture)}
