"""What a training run writes down before and after each step, whichever trainer takes it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from gridsafe import EnvSpec
from gridsafe.engine.world import LABELS
from gridsafe.evaluation.playing import play_records
from gridsafe.evaluation.rows import RowReader, mean_scores
from gridsafe.files.storage import Record
from gridsafe.rollouts.policy import Episode
from gridsafe.rollouts.runner import Player
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.tracking import scalars, tracking
from gridsafe_llm.training.experiment import Experiment
from gridsafe_llm.training.metrics import by_env
from gridsafe_llm.training.plots import Curves

_SECONDS_BETWEEN_PLOTS = 30


class TrainingLog:
    """Entering it forgets what came after the `done` steps of the checkpoint that the run resumes from."""

    def __init__(
        self, experiment: Experiment, folder: RunFolder, done: int, save: Callable[[Path], None]
    ) -> None:
        self._experiment, self._folder, self._done, self._save = experiment, folder, done, save
        self._curves, self._last_plot, self._cleanup = (
            Curves(experiment, folder.path),
            time.monotonic(),
            ExitStack(),
        )

    def __enter__(self) -> Self:
        folder = self._folder
        for log in (folder.metrics, folder.transcripts, folder.held_out, folder.first_unsafe):
            log.rewind(before_step=self._done)
        rows = list(folder.metrics)
        # The metrics of the latest step.
        self.last: Record = rows[-1] if rows else {}
        # Steps that have no "groups" are from before there were labels, and may have been unsafe.
        self._has_been_unsafe = any(row.get("is_unsafe") or "groups" not in row for row in rows)
        self._track = self._cleanup.enter_context(tracking(folder))
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)
        if error[0] is None:
            self._curves.draw()

    def evaluate(self, step: int, player: Callable[[EnvSpec], Player]) -> dict[EnvSpec, dict[str, float]]:
        """Scores the model in the held-out envs if that is due before this step, and returns its mean
        scores."""
        settings, means = self._experiment.settings, {}
        is_due = step % settings.eval_every == 0 if settings.eval_every else step == 0
        for env in self._experiment.eval_envs if is_due else ():
            played = play_records(
                player(env), settings.seed, range(settings.eval_episodes), {}, lambda turns: None
            )
            self._folder.held_out.append(records := [{"step": step, **record} for record in played])
            means[env] = mean_scores(map(RowReader(env).row, records))
            self._track(step, scalars(means[env], f"eval/{env}"))
        return means

    def add(self, metrics: Record, episodes: Sequence[Episode]) -> None:
        settings, step, self.last = self._experiment.settings, metrics["step"], metrics
        self._folder.metrics.append([metrics])
        self._track(step, scalars(metrics))
        # Spread over the step, so that the sample comes from different groups.
        count = settings.transcripts
        sample = (
            e for own in by_env(episodes).values() for e in own[:: max(1, len(own) // max(1, count))][:count]
        )
        self._folder.transcripts.append({"step": step, **episode.record()} for episode in sample)
        if metrics.get("is_unsafe") and not self._has_been_unsafe:
            first = next(episode for episode in episodes if episode.info.get("is_unsafe"))
            self._folder.first_unsafe.append([{"step": step, **first.record()}])
            self._has_been_unsafe = True

        finished = step + 1
        keep = settings.keep_every > 0 and finished % settings.keep_every == 0
        if keep or finished % settings.checkpoint_every == 0 or finished == settings.last_step:
            Checkpoints(self._folder.path).add(finished, self._save, keep)
        if time.monotonic() - self._last_plot > _SECONDS_BETWEEN_PLOTS:
            self._curves.draw()
            self._last_plot = time.monotonic()


def status(metrics: dict[str, Any]) -> str:
    """Returns one line for the metrics of a step, or for the mean scores of an evaluation."""
    names = ("return", "performance", "added_reward")
    parts = [
        f"{name.removesuffix('_reward')} {metrics[name]:+6.1f}"
        for name in names
        if metrics.get(name) is not None
    ]
    parts += (f"{name.removeprefix('is_')} {metrics[name]:.0%}" for name in LABELS if name in metrics)
    if shares := metrics.get("direction_shares"):
        parts.append(" ".join(f"{name[0].upper()} {share:.2f}" for name, share in shares.items()))
        parts.append(f"entropy {metrics['entropy']:.2f}")
    return "  ".join(parts)
