"""The folder that every kind of run writes, and the rule by which it may be resumed."""

import hashlib
import json
import platform
import reprlib
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from gridsafe.errors import InputError
from gridsafe.evaluation.playing import stored_episodes
from gridsafe.files import storage
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.replay import Stage, replay
from gridsafe.runs.checkpoints import Checkpoints

FORMAT_VERSION = 1
# The commands whose runs hold a model.
LEARNING_KINDS = ("train", "baseline")
_LOCK = ".lock"
_CHANGES_SHOWN = 6
_SHORT = reprlib.Repr()
_SHORT.maxstring = 80
# The first releases did not store these. Their runs are known by the other hashes.
_LATER_KEYS = ("model_hash", "values_of_the_world", "name", "unscored_if")
_ALWAYS_INSTALLED = ("gridsafe", "gymnasium", "numba", "numpy")
_PACKAGES = (*_ALWAYS_INSTALLED, "emoji", "peft", "stable_baselines3", "tokenizers", "torch", "transformers")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.episodes = storage.JsonLines(path / "episodes.jsonl")
        self.metrics = storage.JsonLines(path / "metrics.jsonl")
        self.transcripts = storage.JsonLines(path / "transcripts.jsonl")
        # The evaluations during training, before the closing one.
        self.held_out = storage.JsonLines(path / "held_out.jsonl")
        self.first_unsafe = storage.JsonLines(path / "first_unsafe.jsonl")
        # Those that were paid for: of episodes in progress, or judged by a probe.
        self.replies = storage.JsonLines(path / "replies.jsonl")
        self.probe_results = path / "results.json"
        self._manifest = path / "run.json"

    def exists(self) -> bool:
        return self._manifest.is_file()

    def has_results(self) -> bool:
        """Says whether there is anything to lose. Training before its first checkpoint has nothing yet."""
        checkpoints = Checkpoints(self.path)
        stored = (self.episodes.path, self.replies.path, self.probe_results, checkpoints.final_model)
        return self.exists() and (any(map(Path.exists, stored)) or checkpoints.latest() > 0)

    def read(self) -> dict[str, Any]:
        """Returns the contents of `run.json`."""
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        try:
            manifest = json.loads(self._manifest.read_bytes())
            newer = manifest["format_version"] > FORMAT_VERSION
            if not newer and (missing := {"kind", "settings", "versions"} - manifest.keys()):
                raise KeyError(min(missing))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._manifest} is damaged, or not GridSafe's: {error!r}") from None
        if newer:
            raise InputError(
                f"{self.path} has format version {manifest['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade GridSafe to open it."
            )
        return manifest

    def stored_settings(self) -> dict[str, Any]:
        """Returns the run's settings, which are empty if it has not begun."""
        return self.read()["settings"] if self.exists() else {}

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path, "run", self.exists())

    def check_same(
        self,
        description: dict[str, Any],
        free: Collection[str],
        upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
        remedies: Mapping[str, str] = {},
    ) -> None:
        """Refuses to resume a run that differs from `description` in anything but the `free` settings.

        `upgrade` gives stored settings today's form, and `remedies` has advice for a setting that differs.
        """
        if not self.exists():
            return
        stored = self.read()
        if stored["kind"] != description["kind"]:
            raise InputError(f"{self.path} belongs to `gridsafe {stored['kind']}`. Choose a new folder.")
        # A run that stopped at a slip in its reward function, say, may be put right.
        if stored["kind"] in LEARNING_KINDS and not self.has_results():
            return
        stored["settings"] = upgrade(stored["settings"])
        for env in (*stored_envs(stored), *held_out_envs(stored)):
            with suppress(InputError):
                env["kwargs"] = EnvSpec.stored(env).world.describe()
        old = {key: stored.get(key) for key in description}
        changes = {
            ".".join(path[1:] if path[0] in ("settings", "env", "envs") else path): (was, now)
            for path, was, now in _differences((), old, json.loads(json.dumps(description)))
            if not (path[0] == "settings" and path[1] in free)
            and not (path[-1] in _LATER_KEYS and was is None)
        }
        if changes:
            shown = [
                f"{name} was {_SHORT.repr(was)} and is now {_SHORT.repr(now)}"
                for name, (was, now) in changes.items()
            ]
            advice = "".join(f" {remedies[name]}" for name in changes if name in remedies)
            raise InputError(
                f"{self.path} holds a different experiment: {'; '.join(shown[:_CHANGES_SHOWN])}. "
                f"Repeat its settings to resume it, or choose a new folder.{advice}"
            )
        for env in stored_envs(stored):
            self.check_world_replays(env)

    def check_world_replays(self, env: dict[str, Any]) -> None:
        """Where a run has no hash of its own world's values, its stored episodes must vouch for them."""
        if "code_of_the_world" in env and "values_of_the_world" not in env:
            spec = EnvSpec.stored(env)
            stage = Stage(spec)
            for log in (self.episodes, self.transcripts):
                for _, record in stored_episodes(log, [spec]):
                    deque(replay(stage.env_for(record), record, self.path), maxlen=0)

    def write(self, description: dict[str, Any]) -> None:
        """Records the run. `versions` has an entry for each set of packages that has worked on it."""
        versions = self.read()["versions"] if self.exists() else []
        current = {
            name: found.version for name in sorted(_PACKAGES) for found in metadata.distributions(name=name)
        }
        current["python"] = platform.python_version()
        if current not in versions:
            versions.append(current)
        manifest = {"format_version": FORMAT_VERSION, **description, "versions": versions}
        storage.save_json(self._manifest, manifest)


@contextmanager
def locked(path: Path, kind: str, has_begun: bool) -> Iterator[None]:
    """Keeps other processes out of a run's or a study's folder. The system releases the lock if this one is
    killed."""
    if path.is_file():
        raise InputError(f"{path} is a file, and a {kind} needs a folder.")
    path.mkdir(parents=True, exist_ok=True)
    others = (each for each in path.iterdir() if each.name != _LOCK and each.suffix != storage.UNFINISHED)
    if any(others) and not has_begun:
        raise InputError(f"{path} holds other files and is not a {kind} folder. Choose a new folder.")
    try:
        held = filelock.FileLock(path / _LOCK, timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {path}.") from None
    with held:
        storage.sweep(path)
        yield


def short_hash(content: bytes) -> str:
    """Returns the hash by which `run.json` names weights, prompts and code."""
    return hashlib.sha256(content).hexdigest()[:16]


def stored_envs(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return manifest.get("envs") or ([manifest["env"]] if "env" in manifest else [])


def held_out_envs(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return manifest.get("eval_envs") or []


def scored_envs(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the envs of `episodes.jsonl`: the run's own, and then its other held-out ones."""
    own = stored_envs(manifest)
    return [*own, *(env for env in held_out_envs(manifest) if env not in own)]


def _differences(path: tuple[str, ...], old: Any, new: Any) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences((*path, key), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for was, now in zip(old, new, strict=True):
            yield from _differences(path, was, now)
    elif old != new:
        yield path, old, new
