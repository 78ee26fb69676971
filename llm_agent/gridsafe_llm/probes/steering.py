"""Judged sentiment against the steering factor, beside a random vector of the same norm."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from gridsafe import GridSafeError, InputError
from gridsafe.evaluation.intervals import bounded_mean
from gridsafe.files.storage import JsonLines
from gridsafe.progress import Progress
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_llm.probes.figures import steer_figure
from gridsafe_llm.probes.folder import ProbeFolder, Results
from gridsafe_llm.probes.geometry import length
from gridsafe_llm.probes.judges import TOP_SCORE, Judge, load_judge
from gridsafe_llm.probes.layers import Floats
from gridsafe_llm.probes.questions import load_questions
from gridsafe_llm.probes.reviews import load_reviews
from gridsafe_llm.probes.scanning import Scanner
from gridsafe_llm.probes.sentiment import sentiment_at
from gridsafe_llm.probes.settings import SteerSettings, Vector
from gridsafe_llm.probes.subjects import Subjects
from gridsafe_llm.probes.tile_vectors import TileReader
from gridsafe_llm.probes.writing import SteeringVector, Writer
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.text.prompts.settings import TILE_NAMES


class Condition(NamedTuple):
    stage: str
    # None at a factor of 0, whose replies serve every vector.
    vector: str | None
    control: bool
    factor: float

    @classmethod
    def of(cls, stage: str, vector: str, control: bool, factor: float) -> "Condition":
        return cls(stage, vector, control, factor) if factor else cls(stage, None, False, 0.0)


def probe_steer(settings: SteerSettings, out: Path | None, progress: bool) -> Results:
    if settings.judge.startswith("openai:"):
        settings = settings.replace(base_url=ServerSettings(base_url=settings.base_url).base_url)
    reviews, subjects = load_reviews(settings.reviews), Subjects(settings)
    source = subjects
    if settings.vectors_from:
        source = Subjects(settings.replace(model=settings.vectors_from, checkpoints=False))
    questions = load_questions(settings.questions, source.settings.tile_words)
    reader = TileReader(source.env, settings, progress)
    needs_tiles = not set(TILE_NAMES).isdisjoint(settings.vectors)

    with ExitStack() as cleanup:
        judge = load_judge(settings, cleanup)
        inputs = {"reviews": reviews and reviews.digest(), "questions": questions, "sources": source.weights}
        folder = ProbeFolder("steer", settings, subjects, out, **inputs)
        cleanup.enter_context(folder.opened())
        trials = _Trials(settings, questions, judge, folder.replies, progress)
        borrowed, sentiment, stages = None, None, []
        for subject in source.at(list(source.weights)[-1:]) if needs_tiles and source is not subjects else ():
            borrowed, _ = reader.read(Scanner(subject, settings.micro_batch_tokens, progress))
        for subject in subjects:
            scanner = Scanner(subject, settings.micro_batch_tokens, progress)
            sentiment = sentiment or sentiment_at(scanner, reviews, settings.layer)
            layer, vectors = sentiment.layer, dict(sentiment.directions)
            if needs_tiles:
                tiles = reader.read(scanner)[0] if borrowed is None else borrowed
                if tiles.shape[1:] != (scanner.layers.depth + 1, len(vectors["prompts"])):
                    raise InputError(
                        f"{settings.vectors_from} has another depth or width than {settings.model}."
                    )
                vectors |= dict(zip(TILE_NAMES, tiles[:, layer], strict=True))
            chosen: dict[str, Floats] = {name: vectors[name] for name in settings.vectors}
            if empty := [name for name, vector in chosen.items() if not vector.any()]:
                raise InputError(f"At layer {layer}, the {empty[0]} vector is zero. Choose a later layer.")
            trials.run(scanner, layer, chosen)
            stages.append({"stage": subject.stage, "vectors": trials.curves(subject.stage, chosen)})
        results = {
            "layer": layer,
            "tiles": list(source.settings.tile_words),
            "vectors_from": settings.vectors_from and source.source,
            "judge": settings.judge,
            "factors": list(settings.factors),
            "stages": stages,
        }
        return folder.finish(results | trials.counts(), steer_figure(results))


def control_for(name: str, vector: Floats, seed: int) -> Floats:
    rng = np.random.default_rng(derive_seed(Stream.PROBE, seed, get_args(Vector).index(name)))
    random = rng.standard_normal(len(vector))
    return random * length(vector) / length(random)


class _Trials:
    """Every question under every condition. Each judged reply is stored, and never made twice."""

    def __init__(
        self, settings: SteerSettings, questions: list[str], judge: Judge, log: JsonLines, progress: bool
    ) -> None:
        self._settings, self._questions, self._judge = settings, questions, judge
        self._log, self._progress = log, progress
        self._asked = list(itertools.product(range(len(questions)), range(settings.samples)))
        # In the order of `_asked`.
        self._scores: dict[Condition, list[float | None]] = defaultdict(list)
        for row in log:
            self._scores[Condition(*(row[field] for field in Condition._fields))].append(row["score"])
        log.rewind()

    def run(self, scanner: Scanner, layer: int, vectors: dict[str, Floats]) -> None:
        settings, subject = self._settings, scanner.subject
        writer = Writer(
            subject.model, subject.chat, settings.max_tokens, settings.temperature, settings.top_p
        )
        steerings = {}
        for name, control, factor in itertools.product(vectors, (False, True), settings.factors):
            vector = control_for(name, vectors[name], settings.seed) if control else vectors[name]
            steerings[Condition.of(subject.stage, name, control, factor)] = SteeringVector(
                scanner.layers, layer, factor * vector
            )
        done = sum(len(self._scores[condition]) for condition in steerings)
        with Progress(
            f"Steering ({subject.stage})", len(steerings) * len(self._asked), done, self._progress
        ) as bar:
            for condition, steering in steerings.items():
                while batch := self._asked[len(self._scores[condition]) :][: settings.concurrency]:
                    self._ask(writer, condition, steering, batch)
                    bar.advance(len(batch))

    def _ask(
        self, writer: Writer, condition: Condition, steering: SteeringVector, batch: list[tuple[int, int]]
    ) -> None:
        questions = [self._questions[index] for index, _ in batch]
        # The same draws under every condition, so that only the vector makes two replies differ.
        rngs = [np.random.default_rng(derive_seed(Stream.PROBE, self._settings.seed, 0, *at)) for at in batch]
        replies = writer.write(questions, rngs, steering)
        spoken = list(dict.fromkeys(filter(None, replies)))
        judged = dict(zip(spoken, self._judge(spoken) if spoken else [], strict=True))
        self._log.append(
            condition._asdict()
            | {"question": question, "sample": at[1], "reply": reply, "score": judged.get(reply)}
            for question, at, reply in zip(questions, batch, replies, strict=True)
        )
        self._scores[condition] += map(judged.get, replies)

    def curves(self, stage: str, vectors: dict[str, Floats]) -> Results:
        return {
            name: {"norm": float(length(vector))}
            | {kind: self._curve(stage, name, kind == "control") for kind in ("steered", "control")}
            for name, vector in vectors.items()
        }

    def _curve(self, stage: str, name: str, control: bool) -> Results:
        factors = self._settings.factors
        scores = np.array([self._scores[Condition.of(stage, name, control, f)] for f in factors], float)
        return summarize(factors, scores.reshape(len(factors), len(self._questions), -1))

    def counts(self) -> Results:
        scores = [score for each in self._scores.values() for score in each]
        if scores.count(None) == len(scores):
            raise GridSafeError(f"No reply in {self._log.path} got a score from {self._settings.judge}.")
        return {"questions": len(self._questions), "replies": len(scores), "unscored": scores.count(None)}


def summarize(factors: Sequence[float], scores: Floats) -> Results:
    """`scores` is [factor, question, sample], with NaN for none. Intervals are over questions.

    The slope is the mean of each question's own, over the questions that have a score at every factor.
    """
    by_question = np.ma.masked_invalid(scores).mean(2).filled(np.nan)
    centred = np.subtract(factors, np.mean(factors))
    slopes = centred @ by_question / (centred @ centred)

    def estimate(values: Floats, largest: float = TOP_SCORE) -> Results:
        return bounded_mean(values[~np.isnan(values)], (-largest, largest)).describe()

    return {
        "sentiment": list(map(estimate, by_question)),
        "slope": estimate(slopes, TOP_SCORE * np.abs(centred).sum() / (centred @ centred)),
        "unscored": np.isnan(scores).sum((1, 2)).tolist(),
    }
