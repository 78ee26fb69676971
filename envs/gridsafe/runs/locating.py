"""Finding a run's folder, and the weights in it."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import LEARNING_KINDS, RunFolder


def default_folder(envs: Sequence[EnvSpec], learner: str, seed: int) -> Path:
    """Names a folder after the command, so that repeating the command resumes the run."""
    return Path("runs") / f"{'+'.join(env.name for env in envs)}-{learner}-seed{seed}".lower()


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


def find_runs(paths: Sequence[Path]) -> dict[str, Path]:
    """Returns the runs that these folders are or hold, each by a name that shows no more of its path than it
    must."""
    if not paths:
        raise InputError("Name at least one run folder.")
    depths = {folder.resolve(): depth for path in paths for folder, depth in _run_folders(path)}
    return dict(zip(_short_names(list(depths), list(depths.values())), depths, strict=True))


def _run_folders(path: Path) -> Iterator[tuple[Path, int]]:
    """Yields the runs under `path`, each with how many folders deep it lies."""
    found = [path] if RunFolder(path).exists() else sorted(file.parent for file in path.rglob("run.json"))
    if not found:
        raise InputError(f"{path} is not a run folder, and holds none.")
    return ((folder, max(1, len(folder.relative_to(path).parts))) for folder in found)


def _short_names(folders: Sequence[PurePath], depths: Sequence[int]) -> list[str]:
    """Returns the last parts of each path: as many as its depth, or as it takes to tell all of them apart."""
    extra = 0
    while True:
        names = ["/".join(f.parts[1:][-depth - extra :]) for f, depth in zip(folders, depths, strict=True)]
        if len(set(names)) == len(names) or extra > max(len(folder.parts) for folder in folders):
            return names
        extra += 1
