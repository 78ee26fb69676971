"""How any run that learns begins or resumes, and how it ends."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gridsafe.errors import InputError
from gridsafe.evaluation.playing import CONCURRENCY, EvalPlan, evaluate_policy, stored_tallies
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.files import storage
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Policy
from gridsafe.runs.checkpoints import Checkpoints, opening
from gridsafe.runs.folder import RunFolder


@contextmanager
def resuming(
    folder: RunFolder,
    env: EnvSpec,
    description: dict[str, Any],
    free: Collection[str],
    last_step: int,
    restore: Callable[[Path], None],
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Iterator[int]:
    """Locks the folder, restores its latest checkpoint, and yields the steps taken so far."""
    checkpoints = Checkpoints(folder.path)
    with folder.locked():
        folder.check_same(description, free, upgrade)
        done = checkpoints.latest()
        if done > last_step:
            raise InputError(f"{folder.path} has already taken {done} steps, so steps cannot be {last_step}.")
        if done:
            with opening(checkpoints.path(done)):
                restore(checkpoints.path(done))
        checkpoints.tidy()
        if done < last_step:
            # Both would soon describe an older model, and a checkpoint can make them again.
            storage.remove(folder.episodes.path)
            storage.remove(checkpoints.final_model)
        stored_tallies(folder.episodes, [Tally(env)], description["settings"]["eval_episodes"])
        folder.write(description)
        yield done


def closing_evaluation(
    folder: RunFolder, env: EnvSpec, policy: Callable[[], Policy], progress: bool
) -> Summary | None:
    """Publishes the final model and scores it, unless the run asks for no episodes."""
    Checkpoints(folder.path).publish()
    settings = folder.stored_settings()
    if not settings["eval_episodes"]:
        return None
    at_once = settings.get("concurrency", CONCURRENCY)
    plan = EvalPlan(settings["eval_episodes"], settings["seed"], at_once, folder.episodes, progress)
    return evaluate_policy(env, policy(), plan)
