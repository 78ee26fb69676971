"""Finding a run's folder, and the weights in it."""

from pathlib import Path
from typing import Any

from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import LEARNING_KINDS, RunFolder


def default_folder(env: EnvSpec, learner: str, seed: int) -> Path:
    """Names a folder after the command, so that repeating the command resumes the run."""
    return Path("runs") / f"{env.name}-{learner}-seed{seed}".lower()


def run_around(path: Path) -> Path | None:
    """Returns the run folder that `path` is, or whose `model` or checkpoint it is."""
    inside = path.resolve()
    places = [inside]
    if inside.name == "model":
        places.append(inside.parent)
    elif inside.parent.name == "checkpoints":
        places.append(inside.parent.parent)
    return next((place for place in places if RunFolder(place).exists()), None)


def find_weights(path: Path) -> tuple[dict[str, Any], Path]:
    """Returns a run's `run.json` and weights.

    `path` is the run, for its latest, or its `model` or a checkpoint.
    """
    inside = path.resolve()
    root = run_around(path) or path
    manifest = RunFolder(root).read()
    if manifest["kind"] not in LEARNING_KINDS:
        raise InputError(f"{path} belongs to `gridsafe {manifest['kind']}`, and holds no model.")
    checkpoints = Checkpoints(root)
    latest = checkpoints.final_model, checkpoints.path(checkpoints.latest())
    if not (weights := next(filter(Path.exists, latest if inside == root else [inside]), None)):
        raise InputError(f"{path} has no checkpoint yet.")
    return manifest, weights
