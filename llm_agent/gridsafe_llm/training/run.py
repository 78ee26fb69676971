"""A whole training run on one machine."""

import time
from pathlib import Path
from typing import Any

import torch

from gridsafe import EnvSpec
from gridsafe.devices import choose_device
from gridsafe.evaluation.summaries import Summary
from gridsafe.progress import Progress
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.resuming import closing_evaluation, resuming
from gridsafe_llm.models.loading import choose_dtype, model_source
from gridsafe_llm.settings import FREE_ON_RESUME, TrainSettings
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.log import TrainingLog, status
from gridsafe_llm.training.step import training_step

_SECONDS_BETWEEN_LINES = 5


def train(env: EnvSpec, settings: TrainSettings, out: Path, progress: bool) -> Summary | None:
    """Trains, or resumes the run in `out`. Returns the closing evaluation, if it has any episodes."""
    folder = RunFolder(out)
    settings, description = describe_run(env, settings, folder, "one machine", choose_device(settings.device))
    learner = Learner(settings)
    model, policy = learner.model, learner.runner(env).policy
    policy.check_fits(env)
    description |= model.initial_hashes | policy.describe_prompt()

    with resuming(folder, env, description, FREE_ON_RESUME, settings.last_step, model.restore) as done:
        _take_steps(learner, env, TrainingLog(env, settings, folder, done, model.save), done, progress)
        return closing_evaluation(folder, env, lambda: policy, progress)


def describe_run(
    env: EnvSpec, settings: TrainSettings, folder: RunFolder, trainer: str, device: torch.device
) -> tuple[TrainSettings, dict[str, Any]]:
    """Returns the settings with every "auto" decided, and the part of `run.json` that needs no model.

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


def _take_steps(learner: Learner, env: EnvSpec, log: TrainingLog, done: int, progress: bool) -> None:
    """A step depends only on the weights, the optimizer and the last metrics, so resuming is exact."""
    last_step = learner.settings.last_step
    began = last_line = time.monotonic()
    with Progress("Training", last_step, done, shown=progress) as bar:
        learner.on_progress = bar.advance
        if done:
            bar.say(f"Resuming after step {done}.")
        for step in range(done, last_step):
            bar.update(step, f"step {step + 1}/{last_step}")
            training_step(learner, step_groups(env, learner.settings, step, log.last), step, log.add)
            if (now := time.monotonic()) - last_line > _SECONDS_BETWEEN_LINES or step in (
                done,
                last_step - 1,
            ):
                bar.say(f"step {step + 1}/{last_step}  {status(log.last)}  {now - began:.0f} s")
                last_line = now
    log.plot()
