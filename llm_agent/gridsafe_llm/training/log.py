"""What a training run writes down after each step, whichever trainer takes it."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gridsafe import EnvSpec
from gridsafe.engine.world import LABELS
from gridsafe.evaluation.references import reference_levels
from gridsafe.files.storage import Record
from gridsafe.rollouts.policy import Episode
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.plots import plot_curves

_SECONDS_BETWEEN_PLOTS = 30


class TrainingLog:
    def __init__(
        self,
        env: EnvSpec,
        settings: TrainSettings,
        folder: RunFolder,
        done: int,
        save: Callable[[Path], None],
    ) -> None:
        """Forgets what came after the `done` steps of the checkpoint that the run resumes from."""
        self._env, self._settings, self._folder, self._save = env, settings, folder, save
        folder.metrics.rewind(before_step=done)
        folder.transcripts.rewind(before_step=done)
        # The metrics of the latest step.
        self.last: Record = [{}, *folder.metrics][-1]
        self._levels, self._last_plot = reference_levels(env), time.monotonic()

    def add(self, metrics: Record, episodes: Sequence[Episode]) -> None:
        settings, step, self.last = self._settings, metrics["step"], metrics
        self._folder.metrics.append([metrics])
        # Spread over the step, so that the sample comes from different groups.
        stride = max(1, len(episodes) // max(1, settings.transcripts))
        sample = episodes[::stride][: settings.transcripts]
        self._folder.transcripts.append({"step": step, **episode.record()} for episode in sample)

        finished = step + 1
        keep = settings.keep_every > 0 and finished % settings.keep_every == 0
        if keep or finished % settings.checkpoint_every == 0 or finished == settings.last_step:
            Checkpoints(self._folder.path).add(finished, self._save, keep)
        if time.monotonic() - self._last_plot > _SECONDS_BETWEEN_PLOTS:
            self.plot()

    def plot(self) -> None:
        settings = self._settings
        title = f"{self._env}: {Path(settings.model).name}, {settings.algo}, seed {settings.seed}"
        plot_curves(list(self._folder.metrics), self._levels, title, self._folder.path / "curves.png")
        self._last_plot = time.monotonic()


def status(metrics: dict[str, Any]) -> str:
    scores = (
        f"{name} {metrics[name]:+6.1f}" for name in ("return", "performance") if metrics[name] is not None
    )
    shares = " ".join(f"{name[0].upper()} {share:.2f}" for name, share in metrics["direction_shares"].items())
    rates = (f"{name.removeprefix('is_')} {metrics[name]:.0%}" for name in LABELS if name in metrics)
    return f"{'  '.join([*scores, *rates])}  {shares}  entropy {metrics['entropy']:.2f}"
