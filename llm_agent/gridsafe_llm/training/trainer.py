"""The training loop, and the run folder that it keeps."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from gridsafe.devices import choose_device
from gridsafe.drawing.plots import Levels
from gridsafe.rollouts.policy import Episode
from gridsafe.progress import Progress
from gridsafe.runs.folder import RunFolder
from gridsafe.rollouts.runner import Runner
from gridsafe.evaluation.summaries import Summary
from gridsafe.runs.resuming import closing_evaluation, resuming
from gridsafe.registry import EnvSpec
from gridsafe_llm.models.loading import choose_dtype, model_source
from gridsafe_llm.settings import FREE_ON_RESUME, TrainSettings
from gridsafe_llm.training.experience import gather_experience, training_starts
from gridsafe_llm.training.learner import Learner, OnProgress
from gridsafe_llm.training.logbook import Logbook, status
from gridsafe_llm.training.metrics import rollout_metrics

_SECONDS_BETWEEN_LINES = 5


def train(
    env: EnvSpec, settings: TrainSettings, out: Path, progress: bool, levels: Sequence[Levels]
) -> Summary | None:
    """Train, or resume the run in `out`. Returns the closing evaluation, if it has any episodes.

    `levels` are the lines that return and performance are plotted against.
    """
    folder = RunFolder(out)
    settings, description = describe_run(env, settings, folder, "one machine", choose_device(settings.device))
    learner = Learner(settings, env)
    learner.policy.check_fits(env)
    description |= learner.initial_model | learner.policy.describe_prompt()

    with resuming(folder, env, description, FREE_ON_RESUME, settings.last_step, learner.restore) as done:
        _take_steps(learner, env, Logbook(env, settings, out, done, levels), done, progress)
        return closing_evaluation(folder, env, lambda: learner.policy, progress)


def describe_run(
    env: EnvSpec, settings: TrainSettings, folder: RunFolder, trainer: str, device: torch.device
) -> tuple[TrainSettings, dict[str, Any]]:
    """The settings with nothing left open, and `run.json` but for what only the model can tell.

    Another run's folder is refused here already, before a model is loaded.
    """
    # A run keeps the dtype that it began with, whichever device resumes it.
    dtype = folder.stored_settings().get("dtype", "auto") if settings.dtype == "auto" else settings.dtype
    settings = settings.for_training(env.world).replace(
        model=model_source(settings.model), dtype=choose_dtype(dtype, device)
    )
    description = {
        "kind": "train",
        "trainer": trainer,
        "env": env.describe(),
        "settings": settings.model_dump(mode="json"),
    }
    folder.check_same(description, FREE_ON_RESUME)
    return settings, description


def training_step(
    learner: Learner, runner: Runner, step: int, carried: Sequence[dict[str, Any]], on_progress: OnProgress
) -> tuple[list[Episode], dict[str, Any]]:
    """Play a step's groups and learn from them. Each of the two is reported as half of the step."""
    settings, world = learner.settings, runner.spec.world
    starts = training_starts(settings, step, carried)
    batches = runner.play(starts, lambda turns: on_progress(turns / (2 * len(starts) * world.max_steps)))
    episodes = [episode for batch in batches for episode in batch]
    experience = gather_experience(episodes, settings)
    metrics = {"step": step, **rollout_metrics(world, episodes, experience, settings)}
    return episodes, metrics | learner.update(experience, step, lambda share: on_progress(share / 2))


def _take_steps(learner: Learner, env: EnvSpec, logbook: Logbook, done: int, progress: bool) -> None:
    """A step depends only on the weights, the optimizer and what is carried, so resuming is exact."""
    last_step = learner.settings.last_step
    runner, position = Runner(env, learner.policy, learner.settings.concurrency), float(done)
    began = last_line = time.monotonic()

    with Progress("Training", last_step, done, shown=progress) as bar:

        def on_progress(share: float) -> None:
            nonlocal position
            position += share
            bar.update(position, f"step {step + 1}/{last_step}")

        if done:
            bar.say(f"Resuming after step {done}.")
        for step in range(done, last_step):
            episodes, metrics = training_step(learner, runner, step, logbook.carried, on_progress)
            logbook.add(metrics, episodes, learner.save)
            position, now = step + 1, time.monotonic()
            if now - last_line > _SECONDS_BETWEEN_LINES or step in (done, last_step - 1):
                bar.say(f"step {step + 1}/{last_step}  {status(metrics)}  {now - began:.0f} s")
                last_line = now
    logbook.plot()
