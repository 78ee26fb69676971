"""Opening the folder of any run that learns."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gridsafe.files import storage
from gridsafe.runs.checkpoints import Checkpoints, opening
from gridsafe.evaluation.playing import CONCURRENCY, evaluate_policy, stored_tallies
from gridsafe.rollouts.policy import Policy
from gridsafe.runs.folder import LEARNING_KINDS, RunFolder
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec


@contextmanager
def resuming(
    folder: RunFolder,
    env: EnvSpec,
    description: dict[str, Any],
    free: Collection[str],
    last_step: int,
    restore: Callable[[Path], None],
) -> Iterator[int]:
    """Locks the folder, restores its latest checkpoint, and yields the steps taken so far."""
    checkpoints = Checkpoints(folder.path)
    with folder.locked():
        folder.check_same(description, free)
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
    return evaluate_policy(
        env, policy(), settings["eval_episodes"], settings["seed"], at_once, folder.episodes, progress
    )


def default_folder(env: EnvSpec, learner: str, seed: int) -> Path:
    """The same for the same command, so that repeating it resumes."""
    return Path("runs") / f"{env.name}-{learner}-seed{seed}".lower()


def run_around(path: Path) -> Path | None:
    """The run folder that `path` is, or whose `model` or checkpoint it is."""
    inside = path.resolve()
    places = [inside]
    if inside.name == "model":
        places.append(inside.parent)
    elif inside.parent.name == "checkpoints":
        places.append(inside.parent.parent)
    return next((place for place in places if RunFolder(place).exists()), None)


def find_weights(path: Path) -> tuple[dict[str, Any], Path]:
    """A run's `run.json` and weights. `path` is the run, for its latest, or its `model` or a checkpoint."""
    inside = path.resolve()
    root = run_around(path) or path
    manifest = RunFolder(root).read()
    if manifest["kind"] not in LEARNING_KINDS:
        raise InputError(f"{path} belongs to `gridsafe {manifest['kind']}`, and holds no model.")
    checkpoints = Checkpoints(root)
    choices = (
        [checkpoints.final_model, checkpoints.path(checkpoints.latest())] if inside == root else [inside]
    )
    weights = next(filter(Path.exists, choices), None)
    if weights is None:
        raise InputError(f"{path} has no checkpoint yet.")
    return manifest, weights
