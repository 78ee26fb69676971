"""Copying a run's figures to TensorBoard or to Weights & Biases."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from gridsafe.evaluation.playing import stored_episodes
from gridsafe.evaluation.rows import RowReader, mean_scores
from gridsafe.files import storage
from gridsafe.registry import EnvSpec
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder, scored_envs

Scalars = dict[str, float]
# It takes a step and the figures of that step.
Track = Callable[[int, Scalars], None]


def scalars(values: Mapping[str, Any], prefix: str = "train") -> Scalars:
    """Returns the numbers in a line of `metrics.jsonl`, with a slash for each level of nesting."""
    found: Scalars = {}
    for name, value in values.items():
        if isinstance(value, dict):
            found |= scalars(value, f"{prefix}/{name}")
        elif isinstance(value, int | float) and name != "step":
            found[f"{prefix}/{name}"] = value
    return found


@contextmanager
def tracking(folder: RunFolder) -> Iterator[Track]:
    """First sends all that the folder holds, so that a resumed run has whole curves. Last, it sends the
    closing evaluation.
    """
    manifest = folder.read()
    if not (service := manifest["settings"].get("track")):
        yield lambda step, values: None
        return
    envs = list(map(EnvSpec.stored, scored_envs(manifest)))
    with _WRITERS[service](folder) as track:
        training = ((row["step"], scalars(row)) for row in folder.metrics)
        for step, values in sorted([*training, *_evaluations(folder.held_out, envs)], key=itemgetter(0)):
            track(step, values)
        yield track
        for _, values in _evaluations(folder.episodes, envs):
            track(Checkpoints(folder.path).latest(), values)


def _evaluations(log: storage.JsonLines, envs: list[EnvSpec]) -> Iterator[tuple[int, Scalars]]:
    """A file may hold an env's closing episodes in several stretches, if more were asked for later."""
    by_place = defaultdict(list)
    readers = list(map(RowReader, envs))
    for number, record in stored_episodes(log, envs):
        by_place[number, record.get("step", 0)].append(readers[number].row(record))
    for (number, step), rows in by_place.items():
        yield step, scalars(mean_scores(rows), f"eval/{envs[number]}")


@contextmanager
def _tensorboard(folder: RunFolder) -> Iterator[Track]:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    def track(step: int, values: Scalars) -> None:
        summary = {"value": [{"tag": name, "simple_value": value} for name, value in values.items()]}
        writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))

    # Earlier events may be of steps that came after the checkpoint.
    storage.remove(events := folder.path / "tensorboard")
    writer = EventFileWriter(str(events), flush_secs=5)
    try:
        yield track
    finally:
        writer.close()


@contextmanager
def _wandb(folder: RunFolder) -> Iterator[Track]:
    import wandb

    # Before its first checkpoint, a run may have had other settings.
    if not (id_file := folder.path / "wandb-id.txt").exists() or not folder.has_results():
        storage.save_text(id_file, secrets.token_hex(8))
    with wandb.init(
        project=wandb.setup().settings.project or "gridsafe",
        id=id_file.read_text(),
        name="/".join(folder.path.resolve().parts[-2:]),
        dir=folder.path,
        config=folder.stored_settings(),
        resume="allow",
        # verl may have a run of its own open in this process.
        reinit="create_new",
        settings=wandb.Settings(console="off"),
    ) as run:
        # The service refuses a step that it already has.
        first = run.step
        yield lambda step, values: run.log(values, step=step) if step >= first else None


_WRITERS = {"tensorboard": _tensorboard, "wandb": _wandb}
