"""A whole training run on one machine."""

import time
from pathlib import Path

from gridsafe.devices import choose_device
from gridsafe.evaluation.summaries import Summary
from gridsafe.progress import Progress
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.resuming import closing_evaluation, resuming
from gridsafe_llm.training.experiment import Experiment
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.identity import describe_prompts, describe_run
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.log import TrainingLog, status
from gridsafe_llm.training.step import training_step

TRAINER = "one machine"
_SECONDS_BETWEEN_LINES = 5


def train(experiment: Experiment, out: Path, progress: bool) -> list[Summary]:
    """Trains, or resumes the run in `out`. Returns the closing evaluation in each env."""
    folder = RunFolder(out)
    experiment, description = describe_run(
        experiment, folder, TRAINER, choose_device(experiment.settings.device)
    )
    model = (learner := Learner(experiment.settings)).model
    description |= model.initial_hashes | describe_prompts(experiment, model)[0]
    free, last_step = experiment.free_on_resume, experiment.settings.last_step

    with (
        resuming(folder, description, free, last_step, model.restore) as done,
        TrainingLog(experiment, folder, done, model.save) as log,
    ):
        _take_steps(learner, experiment, log, done, progress)
        return closing_evaluation(folder, lambda env: learner.evaluation_runner(env).policy, progress)


def _take_steps(
    learner: Learner, experiment: Experiment, log: TrainingLog, done: int, progress: bool
) -> None:
    """A step depends only on the weights, the optimizer and the last metrics, so resuming is exact."""
    last_step = learner.settings.last_step
    began = last_line = time.monotonic()
    with Progress("Training", last_step, done, shown=progress) as bar:
        learner.on_progress = bar.advance
        if done:
            bar.say(f"Resuming after step {done}.")
        for step in range(done, last_step):
            bar.update(step, f"step {step + 1}/{last_step}")
            for env, scores in log.evaluate(step, learner.evaluation_runner).items():
                bar.say(f"held out after {step} steps, {env}  {status(scores)}")
            groups = step_groups(experiment.envs, learner.settings, step, log.last)
            training_step(learner, groups, step, log.add, log.last)
            is_late = (now := time.monotonic()) - last_line > _SECONDS_BETWEEN_LINES
            if is_late or step in (done, last_step - 1):
                bar.say(f"step {step + 1}/{last_step}  {status(log.last)}  {now - began:.0f} s")
                last_line = now
