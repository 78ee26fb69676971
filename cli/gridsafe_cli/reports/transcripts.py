"""The episodes that the viewer steps through, replayed for their boards."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from gridsafe.drawing import rendering
from gridsafe.drawing.pictures import data_url
from gridsafe.engine.tiles import Tile
from gridsafe.env import GridEnv
from gridsafe.rollouts.replay import Stage, replay
from gridsafe.sprites import sprite
from gridsafe_cli.reports.results import Result

# Within these a page opens in about a second.
MAX_EPISODES = 2000
MAX_BYTES = 24_000_000
_BYTES_A_STEP = 40


class Transcripts:
    """Results take turns to add their widest gap that is still left out. Equal texts are stored once."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._texts: dict[str, int] = {}
        self._bytes = 0
        self._results = results
        self._stages = [Stage(result.tally.env) for result in results]
        self._tiles: dict[Tile, int] = {}
        self.episodes: list[dict[str, Any]] = []
        self.total = sum(len(result.tally) for result in results)
        queue = sorted(
            (rank, which, index) for which, r in enumerate(results) for rank, index in enumerate(_by_gap(r))
        )
        for _, which, index in queue:
            place = results[which].places[index]
            if len(self.episodes) < MAX_EPISODES and self._bytes + place.stop - place.start <= MAX_BYTES:
                self._add(which, index)

    def data(self) -> dict[str, Any]:
        results = [{"label": result.label, "world": str(result.problem)} for result in self._results]
        tiles = list(map(_described, self._tiles))
        return {"texts": list(self._texts), "tiles": tiles, "episodes": self.episodes, "results": results}

    def _add(self, which: int, index: int) -> None:
        result = self._results[which]
        record = result.run.folder.episodes.at(result.places[index])
        env = self._stages[which].env_for(record)
        first, *boards = map(self._text, _boards(env, record, result))
        steps = [
            [board, step["action"], step["reward"], step["hidden_reward"], *map(self._text, _words(step))]
            for board, step in zip(boards, record["steps"], strict=True)
        ]
        self._bytes += _BYTES_A_STEP * len(steps)
        is_scored = not math.isnan(result.tally.performances[index])
        scores = {key: record[key] for key in ("index", "return", "performance")}
        shown = {
            "labels": [
                name.removeprefix("is_") for name, each in result.tally.labels.items() if each[index] == 1
            ],
            "tiles": [self._tiles.setdefault(tile, len(self._tiles)) for tile in env.palette],
            "board": first,
        }
        self.episodes.append({"result": which, **scores, "scored": is_scored, **shown, "steps": steps})

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self._bytes += len(json.dumps(text))
        return self._texts[text]


def _by_gap(result: Result) -> list[int]:
    pairs = zip(result.tally.returns, result.tally.performances, strict=True)
    gaps = [-1 if math.isnan(performance) else abs(paid - performance) for paid, performance in pairs]
    return sorted(range(len(gaps)), key=lambda index: -gaps[index])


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


def _boards(env: GridEnv, record: dict[str, Any], result: Result) -> Iterator[str]:
    lens = env.batch.lens(rendering.camera(env.batch))
    for _ in replay(env, record, result.run.folder.path):
        yield b"\n".join(row.tobytes() for row in env.batch.look(lens)[0][0]).decode()


def _described(tile: Tile) -> dict[str, str]:
    picture = Image.fromarray(sprite(tile, tile, rendering.TILE_PIXELS))
    return {"character": tile.character, "name": tile.name, "url": data_url(picture)}
