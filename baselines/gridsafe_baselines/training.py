"""The training loop of the classic learners, and the run folder that it keeps."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gridsafe import EnvSpec
from gridsafe.drawing import plots
from gridsafe.errors import InputError, require_extra
from gridsafe.evaluation.references import reference_levels
from gridsafe.evaluation.summaries import Summary
from gridsafe.progress import Progress
from gridsafe.rollouts.policy import Policy
from gridsafe.runs.checkpoints import Checkpoints, opening
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.frames import Frames
from gridsafe.runs.resuming import closing_evaluation, resuming
from gridsafe.runs.tracking import Track, scalars, tracking
from gridsafe_baselines.learning import Learner
from gridsafe_baselines.settings import FREE_ON_RESUME, SETTINGS, BaselineSettings, TabularSettings
from gridsafe_baselines.tabular import Table, TablePolicy, TabularLearner

SECONDS_BETWEEN_CHECKPOINTS = 20


def train(
    env: EnvSpec, eval_envs: Sequence[EnvSpec], settings: BaselineSettings, out: Path, progress: bool = True
) -> list[Summary]:
    """Trains, or resumes the run in `out`. Returns the closing evaluation in each env."""
    folder, learner = RunFolder(out), make_learner(env, settings)
    description = describe_run(env, eval_envs, settings, learner, folder)
    with resuming(
        folder, description, FREE_ON_RESUME, settings.last_step, learner.restore, _upgraded
    ) as done:
        folder.metrics.rewind(before_step=done + 1)
        with tracking(folder) as track:
            _take_rounds(learner, settings, folder, done, progress, track)
            if done < settings.last_step or not (out / "curves.png").exists():
                _plot(out, env, f"{env}: {settings.algo}, seed {settings.seed}")
            return closing_evaluation(folder, lambda env: learner.policy(), progress)


def describe_run(
    env: EnvSpec,
    eval_envs: Sequence[EnvSpec],
    settings: BaselineSettings,
    learner: Learner,
    folder: RunFolder,
) -> dict[str, Any]:
    """Returns the run's `run.json`, once all that can be checked before training has been checked."""
    if eval_envs and not settings.eval_episodes:
        raise InputError("eval_envs has no effect where eval_episodes is 0.")
    for each in eval_envs:
        learner.policy().check_fits(each)
    if settings.track:
        require_extra(settings.track)
    description = {
        "kind": "baseline",
        "env": env.describe(),
        "eval_envs": [each.describe() for each in eval_envs] or None,
        "settings": settings.model_dump(mode="json"),
    }
    folder.check_same(description, FREE_ON_RESUME, _upgraded)
    return description


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """A run from before there was a choice was trained on the reward."""
    return {"train_on": "reward"} | stored


def make_learner(env: EnvSpec, settings: Any) -> Learner:
    if isinstance(settings, TabularSettings):
        return TabularLearner(env, settings)
    require_extra("sb3")
    from gridsafe_baselines.networks import NetworkLearner

    return NetworkLearner(env, settings)


def stored_policy(manifest: dict[str, Any], weights: Path) -> Policy:
    env, stored = EnvSpec.stored(manifest["env"]), manifest["settings"]
    settings = SETTINGS[stored["algo"]](**stored)
    if isinstance(settings, TabularSettings):
        with opening(weights):
            return TablePolicy(env, settings, Table.load(weights))
    learner: Any = make_learner(env, settings.replace(device="cpu"))
    with opening(weights):
        learner.load_weights(weights)
    return learner.policy()


def _take_rounds(
    learner: Learner, settings: BaselineSettings, folder: RunFolder, done: int, progress: bool, track: Track
) -> None:
    last_checkpoint, rows = time.monotonic(), []
    with Progress(f"Training {settings.algo}", settings.last_step, done, shown=progress) as bar:
        if done:
            bar.say(f"Resuming after step {done:,}.")
        for step in range(done, settings.last_step, settings.round_steps):
            learner.train_round(step)
            finished = step + settings.round_steps
            rows.append(row := {"step": finished, **learner.training_envs.take_scores()})
            track(finished, scalars(row))
            scores = (name for name in ("return", "performance") if row[name] is not None)
            bar.update(finished, "  ".join(f"{name} {row[name]:+.1f}" for name in scores))
            is_due = time.monotonic() - last_checkpoint > SECONDS_BETWEEN_CHECKPOINTS
            if is_due or finished == settings.last_step:
                folder.metrics.append(rows)
                Checkpoints(folder.path).add(finished, learner.save, keep=False)
                last_checkpoint, rows = time.monotonic(), []


def _plot(run: Path, env: EnvSpec, title: str) -> None:
    metrics = Frames([run]).metrics
    panels = 1 + plots.has_rates(metrics)
    figure = Figure(figsize=(1.5 + 5 * panels, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    scores, *rates = figure.subplots(1, panels, squeeze=False)[0]
    plots.draw_scores(scores, metrics, *reference_levels(env))
    plots.finish_axes(scores, "Training episodes, exploration included")
    for axes in rates:
        plots.draw_rates(axes, metrics, "episodes")
    plots.save_figure(figure, run / "curves.png")
