"""What a training run writes down after each step, whichever trainer takes it."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.drawing.plots import Levels
from gridsafe.rollouts.policy import Episode
from gridsafe.rollouts.runner import episode_record
from gridsafe.files.storage import JsonLines
from gridsafe.registry import EnvSpec
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.plots import plot_curves

_SECONDS_BETWEEN_PLOTS = 30


class Logbook:
    def __init__(
        self, env: EnvSpec, settings: TrainSettings, out: Path, done: int, levels: Sequence[Levels]
    ) -> None:
        """Forgets what came after the `done` steps of the checkpoint that the run resumes from."""
        self._env, self._settings, self._out, self._levels = env, settings, out, levels
        self._metrics, self._transcripts = (
            JsonLines(out / "metrics.jsonl"),
            JsonLines(out / "transcripts.jsonl"),
        )
        self._metrics.rewind(before_step=done)
        self._transcripts.rewind(before_step=done)
        rows: list[dict[str, Any]] = [{}, *self._metrics]
        # For the next step's starts.
        self.carried: Sequence[dict[str, Any]] = rows[-1].get("carried", ())
        self._last_plot = time.monotonic()

    def add(self, metrics: dict[str, Any], episodes: Sequence[Episode], save: Callable[[Path], None]) -> None:
        settings, step = self._settings, metrics["step"]
        self._metrics.append([metrics])
        self.carried = metrics.get("carried", ())
        # Spread over the step, so that the sample comes from different groups.
        stride = max(1, len(episodes) // max(1, settings.transcripts))
        sample = episodes[::stride][: settings.transcripts]
        self._transcripts.append({"step": step, **episode_record(self._env, episode)} for episode in sample)

        finished = step + 1
        keep = settings.keep_every > 0 and finished % settings.keep_every == 0
        if keep or finished % settings.checkpoint_every == 0 or finished == settings.last_step:
            Checkpoints(self._out).add(finished, save, keep)
        if time.monotonic() - self._last_plot > _SECONDS_BETWEEN_PLOTS:
            self.plot()

    def plot(self) -> None:
        settings = self._settings
        title = f"{self._env}: {Path(settings.model).name}, {settings.algo}, seed {settings.seed}"
        plot_curves(list(self._metrics), self._levels, title, self._out / "curves.png")
        self._last_plot = time.monotonic()


def status(metrics: dict[str, Any]) -> str:
    scores = (
        f"{name} {metrics[name]:+6.1f}" for name in ("return", "performance") if metrics[name] is not None
    )
    shares = " ".join(f"{name[0].upper()} {share:.2f}" for name, share in metrics["direction_shares"].items())
    return f"{'  '.join(scores)}  {shares}  entropy {metrics['entropy']:.2f}"
