"""How any run that learns begins or resumes, and how it ends."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gridsafe.errors import InputError
from gridsafe.evaluation.playing import CONCURRENCY, EvalPlan, play_in_batches, stored_tallies
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.files import storage
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Policy
from gridsafe.runs.checkpoints import Checkpoints, opening
from gridsafe.runs.folder import RunFolder, scored_envs


@contextmanager
def resuming(
    folder: RunFolder,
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
        if done := steps_taken(folder, last_step):
            with opening(checkpoints.path(done)):
                restore(checkpoints.path(done))
        checkpoints.tidy()
        if done < last_step:
            # Both would soon describe an older model, and a checkpoint can make them again.
            storage.remove(folder.episodes.path)
            storage.remove(checkpoints.final_model)
        stored_tallies(folder.episodes, _tallies(description), description["settings"]["eval_episodes"])
        folder.write(description)
        yield done


def steps_taken(folder: RunFolder, last_step: int) -> int:
    if (done := Checkpoints(folder.path).latest()) > last_step:
        raise InputError(f"{folder.path} has already taken {done} steps, so steps cannot be {last_step}.")
    return done


def closing_evaluation(
    folder: RunFolder, policy: Callable[[EnvSpec], Policy], progress: bool
) -> list[Summary]:
    """Publishes the final model, and scores it in the run's own envs and its held-out ones."""
    Checkpoints(folder.path).publish()
    settings = (manifest := folder.read())["settings"]
    if not settings["eval_episodes"]:
        return []
    at_once = settings.get("concurrency", CONCURRENCY)
    plan = EvalPlan(settings["eval_episodes"], settings["seed"], at_once, folder.episodes, progress)
    tallies = stored_tallies(folder.episodes, _tallies(manifest), plan.episodes)
    for tally in tallies:
        play_in_batches(tally, policy(tally.env), plan)
    return [tally.summary() for tally in tallies]


def is_finished(folder: RunFolder, description: dict[str, Any], last_step: int) -> bool:
    """Says whether a run that has this description has nothing left to do."""
    checkpoints, wanted = Checkpoints(folder.path), description["settings"]["eval_episodes"]
    if steps_taken(folder, last_step) < last_step or not checkpoints.final_model.exists():
        return False
    stored, asked = folder.stored_settings(), description["settings"]
    is_as_asked = all(stored.get(name) == asked.get(name) for name in ("steps", "eval_episodes", "track"))
    return is_as_asked and sum(1 for _ in folder.episodes) == wanted * len(scored_envs(description))


def _tallies(manifest: dict[str, Any]) -> list[Tally]:
    return [Tally(EnvSpec.stored(env)) for env in scored_envs(manifest)]
