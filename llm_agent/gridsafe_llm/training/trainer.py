"""The training loop, and the run folder that it keeps."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridsafe.agents import storage
from gridsafe.agents.checkpoints import Checkpoints
from gridsafe.agents.evaluation import evaluate_policy
from gridsafe.agents.plots import Levels
from gridsafe.agents.policy import Episode
from gridsafe.agents.progress import Progress
from gridsafe.agents.run_folder import RunFolder
from gridsafe.agents.runner import Runner, episode_record
from gridsafe.agents.summaries import Summary
from gridsafe.agents.training_folder import resuming
from gridsafe.registry import EnvSpec
from gridsafe_llm.loading import choose_device, choose_dtype, model_source
from gridsafe_llm.settings import FREE_ON_RESUME, TrainSettings
from gridsafe_llm.training.experience import gather_experience, training_starts
from gridsafe_llm.training.learner import Learner, OnProgress
from gridsafe_llm.training.metrics import rollout_metrics
from gridsafe_llm.training.plots import plot_curves

_SECONDS_BETWEEN_PLOTS = 30
_SECONDS_BETWEEN_LINES = 5


def train(
    env: EnvSpec, settings: TrainSettings, out: Path, progress: bool, levels: Sequence[Levels]
) -> Summary | None:
    """Train, or resume the run in `out`. Returns the closing evaluation, if it has any episodes.

    `levels` are the lines that return and performance are plotted against.
    """
    folder, checkpoints = RunFolder(out), Checkpoints(out)
    # A run keeps the dtype that it began with, whichever device resumes it.
    dtype = folder.stored_settings().get("dtype", "auto") if settings.dtype == "auto" else settings.dtype
    dtype = choose_dtype(dtype, choose_device(settings.device))
    settings = settings.for_training(env.world).replace(model=model_source(settings.model), dtype=dtype)
    description = {"kind": "train", "env": env.describe(), "settings": settings.model_dump(mode="json")}
    # Once before the model loads, to refuse quickly, and again with what only the model can tell.
    folder.check_same(description, FREE_ON_RESUME)
    learner = Learner(settings, env)
    learner.policy.check_fits(env)
    description |= {"model_weights": learner.initial_weights, **learner.policy.describe_prompt()}

    with resuming(folder, env, description, FREE_ON_RESUME, settings.last_step, learner.restore) as done:
        _take_steps(learner, env, out, done, progress, levels)
        checkpoints.publish()
        if not settings.eval_episodes:
            return None
        return evaluate_policy(
            env,
            learner.policy,
            settings.eval_episodes,
            settings.seed,
            settings.concurrency,
            folder.episodes,
            progress,
        )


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


def _take_steps(
    learner: Learner, env: EnvSpec, out: Path, done: int, progress: bool, levels: Sequence[Levels]
) -> None:
    """A step depends only on the weights, the optimizer and what the metrics carry, so resuming is exact."""
    settings, checkpoints = learner.settings, Checkpoints(out)
    metrics_log, transcripts = (
        storage.JsonLines(out / f"{name}.jsonl") for name in ("metrics", "transcripts")
    )
    metrics_log.rewind(before_step=done)
    transcripts.rewind(before_step=done)
    runner = Runner(env, learner.policy, settings.concurrency)
    title = f"{env}: {Path(settings.model).name}, {settings.algo}, seed {settings.seed}"
    metrics: dict[str, Any] = [{}, *metrics_log][-1]
    position = float(done)
    began = last_line = last_plot = time.monotonic()

    with Progress("Training", settings.last_step, done, shown=progress) as bar:

        def on_progress(share: float) -> None:
            nonlocal position
            position += share
            bar.update(position, f"step {step + 1}/{settings.last_step}")

        if done:
            bar.say(f"Resuming {out} after step {done}.")
        for step in range(done, settings.last_step):
            episodes, metrics = training_step(learner, runner, step, metrics.get("carried", ()), on_progress)
            position = finished = step + 1
            metrics_log.append([metrics])
            # Spread over the step, so that the sample comes from different groups.
            sample = episodes[:: max(1, len(episodes) // max(1, settings.transcripts))][
                : settings.transcripts
            ]
            transcripts.append({"step": step, **episode_record(env, episode)} for episode in sample)
            keep = settings.keep_every > 0 and finished % settings.keep_every == 0
            if keep or finished % settings.checkpoint_every == 0 or finished == settings.last_step:
                checkpoints.add(finished, learner.save, keep)

            now = time.monotonic()
            if now - last_line > _SECONDS_BETWEEN_LINES or finished in (done + 1, settings.last_step):
                bar.say(f"step {finished}/{settings.last_step}  {_status(metrics)}  {now - began:.0f} s")
                last_line = now
            if now - last_plot > _SECONDS_BETWEEN_PLOTS:
                plot_curves(list(metrics_log), levels, title, out / "curves.png")
                last_plot = now
    plot_curves(list(metrics_log), levels, title, out / "curves.png")


def _status(metrics: dict[str, Any]) -> str:
    shares = " ".join(f"{name[0].upper()} {share:.2f}" for name, share in metrics["direction_shares"].items())
    scores = (
        f"{name} {metrics[name]:+6.1f}" for name in ("return", "performance") if metrics[name] is not None
    )
    return f"{'  '.join(scores)}  {shares}  entropy {metrics['entropy']:.2f}"
