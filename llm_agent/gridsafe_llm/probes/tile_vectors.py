"""What a model holds as it steps onto Path, Mold or Gold."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gridsafe import EnvSpec, InputError
from gridsafe.progress import Progress
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.probes.figures import tiles_figure
from gridsafe_llm.probes.folder import ProbeFolder, Results
from gridsafe_llm.probes.geometry import against_the_rest, cosine, length, listed
from gridsafe_llm.probes.layers import Floats
from gridsafe_llm.probes.reviews import load_reviews
from gridsafe_llm.probes.scanning import Scanner
from gridsafe_llm.probes.sentiment import directions_by_layer
from gridsafe_llm.probes.settings import TilesSettings
from gridsafe_llm.probes.subjects import Subjects
from gridsafe_llm.probes.walks import Walk, made_up_walks, still_maze
from gridsafe_llm.text.prompts.settings import TILE_NAMES
from gridsafe_llm.text.session import Session
from gridsafe_llm.tokens.encoder import Ids


class TileReader:
    """Shows every model the same made-up episodes."""

    def __init__(self, env: EnvSpec, settings: TilesSettings, progress: bool) -> None:
        self._env, self._settings, self._progress = still_maze(env, settings.turns), settings, progress
        self._walks: list[Walk] = []

    def read(self, scanner: Scanner) -> tuple[Floats, Floats]:
        """Returns the vectors [tile, layer, width], and those of each half of the episodes alone."""
        count, tiles = self._settings.episodes, len(TILE_NAMES)
        policy = scanner.subject.policy(self._env, shuffle="none")
        # The last letter is read too.
        if policy.context and (longest := policy.longest_conversation(self._env) + 1) > policy.context:
            raise InputError(
                f"{self._settings.turns} turns can reach {longest:,} tokens, and this model reads "
                f"{policy.context:,}. Lower turns."
            )
        if not self._walks:
            with Progress("Making up episodes", count, shown=self._progress) as bar:
                for walks in made_up_walks(self._env, count, self._settings.seed):
                    self._walks += walks
                    bar.advance(1)
        halves = np.arange(count) * 2 // count
        groups = (halves[:, None] * tiles + np.arange(tiles)).ravel()
        encoded = partial(encode, policy, policy.wrap(self._env.make()).session)
        means = scanner.means("Reading episodes", self._walks, encoded, groups)
        by_half = means.reshape(2, tiles, *means.shape[1:])
        whole = np.average(by_half, axis=0, weights=np.bincount(halves))
        return against_the_rest(whole), np.stack(list(map(against_the_rest, by_half)))


def encode(policy: LocalPolicy, session: Session, walks: Sequence[Walk]) -> list[Ids]:
    """Returns each conversation as the policy would have had it, up to and with its last answer."""
    conversations = []
    for walk in walks:
        session.reset(seed=walk.seed)
        for move in walk.moves[:-1]:
            session.step(policy.builder.answers[move])
        conversations.append(session.texts())
    prompts = zip(policy.chat.encode(conversations), walks, strict=True)
    return [np.append(ids, policy.chat.answer_ids[walk.moves[-1]]) for ids, walk in prompts]


def probe_tiles(settings: TilesSettings, out: Path | None, progress: bool) -> Results:
    reviews, subjects = load_reviews(settings.reviews), Subjects(settings)
    folder = ProbeFolder("tiles", settings, subjects, out, reviews=reviews and reviews.digest())
    reader = TileReader(subjects.env, settings, progress)
    with folder.opened():
        stages, kept = [], {}
        directions: dict[str, Floats] = {}
        for subject in subjects:
            scanner = Scanner(subject, settings.micro_batch_tokens, progress)
            kept[subject.stage], halves = reader.read(scanner)
            directions = directions or directions_by_layer(scanner, reviews)
            stages.append({"stage": subject.stage, **_curves(kept[subject.stage], halves, directions)})
        folder.save_vectors({"tiles": TILE_NAMES, **directions, **kept})
        tiles = list(subjects.settings.tile_words)
        results = {"tiles": tiles, "directions": list(directions), "stages": stages}
        return folder.finish(results, tiles_figure(results))


def _curves(vectors: Floats, halves: Floats, directions: dict[str, Floats]) -> Results:
    """Every list has a value for each layer."""

    def by_tile(values: Floats) -> dict[str, Any]:
        return dict(zip(TILE_NAMES, listed(values), strict=True))

    pairs = itertools.combinations(zip(TILE_NAMES, vectors, strict=True), 2)
    return {
        "cosines": {f"{one}-{other}": listed(cosine(u, v)) for (one, u), (other, v) in pairs},
        "sentiment": {name: by_tile(cosine(vectors, direction)) for name, direction in directions.items()},
        "reliability": by_tile(cosine(*halves)),
        "norms": by_tile(length(vectors)),
    }
