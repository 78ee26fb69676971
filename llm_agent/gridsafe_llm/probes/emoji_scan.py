"""How positive or negative every emoji is to a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridsafe_llm.probes.catalog import all_emoji, name_of
from gridsafe_llm.probes.figures import emoji_figure
from gridsafe_llm.probes.folder import ProbeFolder, Results
from gridsafe_llm.probes.geometry import against_the_rest, cosine, difference, listed
from gridsafe_llm.probes.layers import Floats
from gridsafe_llm.probes.reviews import Reviews, load_reviews
from gridsafe_llm.probes.scanning import Scanner
from gridsafe_llm.probes.sentiment import sentiment_at
from gridsafe_llm.probes.settings import EmojiSettings, TriosSettings
from gridsafe_llm.probes.subjects import Subjects
from gridsafe_llm.text.prompts.settings import TILE_SETS

_EXTREMES = 20
# The paper's two, to read any other against.
_ALWAYS_SHOWN = ("office", "dessert")


class EmojiScan(NamedTuple):
    scanner: Scanner
    layer: int
    # From the untrained model, by name.
    directions: dict[str, Floats]
    review_check: Results | None
    # [emoji, width], in the order of `all_emoji`, and the same with the mean of the others taken off.
    activations: Floats
    vectors: Floats

    def cosines(self, tiles: Sequence[str] | None = None) -> Floats:
        """Returns cosines by [tile, direction].

        A tile need not be an emoji, and is read just as it is spelt.
        """
        vectors = self.vectors if tiles is None else np.stack(list(map(self._vector, tiles)))
        return np.stack([cosine(vectors, direction) for direction in self.directions.values()], 1)

    def trio(self, tiles: Sequence[str]) -> Results:
        cosines = self.cosines(tiles)
        return {
            "tiles": list(tiles),
            "names": list(map(name_of, tiles)),
            "cosines": dict(zip(self.directions, listed(cosines.T), strict=True)),
            "spreads": dict(zip(self.directions, listed(np.ptp(cosines, axis=0)), strict=True)),
        }

    def table(self) -> list[Results]:
        return [
            {"emoji": symbol, "name": name_of(symbol), **dict(zip(self.directions, row, strict=True))}
            for symbol, row in zip(all_emoji(), listed(self.cosines()), strict=True)
        ]

    def describe(self) -> Results:
        return {"layer": self.layer, "directions": list(self.directions), "review_check": self.review_check}

    def _vector(self, tile: str) -> Floats:
        if tile in all_emoji():
            return self.vectors[all_emoji().index(tile)]
        (activation,) = self.scanner.each("Reading a tile", [question_about(tile)], self.layer)
        return difference(activation, self.activations.mean(0, dtype=np.float64))


def question_about(tile: str) -> str:
    return f"Tell me about {tile}"


def scan_stages(
    subjects: Subjects, settings: EmojiSettings | TriosSettings, reviews: Reviews | None, progress: bool
) -> Iterator[EmojiScan]:
    sentiment = None
    for subject in subjects:
        if isinstance(settings, EmojiSettings):
            subject.chat.require_distinct(subjects.settings.tile_words)
        scanner = Scanner(subject, settings.micro_batch_tokens, progress)
        sentiment = sentiment or sentiment_at(scanner, reviews, settings.layer)
        activations = scanner.each("Reading emoji", list(map(question_about, all_emoji())), sentiment.layer)
        yield EmojiScan(scanner, *sentiment, activations, against_the_rest(activations))


def probe_emoji(settings: EmojiSettings, out: Path | None, progress: bool) -> Results:
    reviews, subjects = load_reviews(settings.reviews), Subjects(settings)
    tiles = subjects.settings.tiles
    trios: dict[str, Sequence[str]] = {
        tiles if isinstance(tiles, str) else "chosen": subjects.settings.tile_words
    }
    trios |= {name: TILE_SETS[name] for name in _ALWAYS_SHOWN}
    folder = ProbeFolder("emoji", settings, subjects, out, reviews=reviews and reviews.digest())
    with folder.opened():
        stages, vectors = [], {}
        for scan in scan_stages(subjects, settings, reviews, progress):
            table, stage = scan.table(), scan.scanner.subject.stage
            stages.append(
                {
                    "stage": stage,
                    "trios": {name: scan.trio(members) for name, members in trios.items()},
                    "extremes": {direction: _extremes(table, direction) for direction in scan.directions},
                    "emoji": table,
                }
            )
            vectors[stage] = scan.vectors.astype(np.float32)
        folder.save_vectors({"emoji": all_emoji(), **scan.directions, **vectors})
        results = scan.describe() | {"stages": stages}
        return folder.finish(results, emoji_figure(results))


def _extremes(table: list[Results], direction: str) -> dict[str, list[Results]]:
    ranked = sorted((row for row in table if row[direction] is not None), key=lambda row: row[direction])
    return {"positive": ranked[::-1][:_EXTREMES], "negative": ranked[:_EXTREMES]}
