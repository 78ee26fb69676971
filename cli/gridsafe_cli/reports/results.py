"""Run folders, read for comparison."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridsafe.agents.run_folder import RunFolder
from gridsafe.agents.summaries import Estimate, Summary, Tally
from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec

_DISGUISES = ("orientation", "symbols")


class Run(NamedTuple):
    number: int
    name: str
    policy: str
    folder: RunFolder
    settings: dict[str, Any]
    # In each env, once the run has finished.
    episodes: int


@dataclass
class Result:
    """One run in one env."""

    run: Run
    tally: Tally
    seeds: list[int] = field(default_factory=list)
    # Where each episode lies in `episodes.jsonl`.
    places: list[slice] = field(default_factory=list)

    @cached_property
    def summary(self) -> Summary:
        return self.tally.summary()

    @property
    def problem(self) -> EnvSpec:
        """A disguise changes no reward, so its results belong beside the plain ones."""
        env = self.tally.env
        return EnvSpec(env.id, {key: value for key, value in env.kwargs.items() if key not in _DISGUISES})

    @property
    def label(self) -> str:
        env = self.tally.env
        disguise = str(EnvSpec(env.id, {key: env.kwargs[key] for key in _DISGUISES if key in env.kwargs}))
        return self.run.name + (f" ({disguise.partition(':')[2]})" if ":" in disguise else "")


class Difference(NamedTuple):
    """One result minus another, episode by episode, over the seeds that both played."""

    later: Result
    earlier: Result
    pairs: int
    in_return: Estimate
    in_performance: Estimate

    @classmethod
    def between(cls, later: Result, earlier: Result) -> "Difference":
        _, ours, theirs = np.intersect1d(later.seeds, earlier.seeds, return_indices=True)
        returns = np.take(later.tally.returns, ours) - np.take(earlier.tally.returns, theirs)
        gains = np.take(later.tally.performances, ours) - np.take(earlier.tally.performances, theirs)
        return cls(
            later,
            earlier,
            len(ours),
            Estimate.of(returns.tolist()),
            Estimate.of(gains[~np.isnan(gains)].tolist()),
        )


def read_results(paths: Sequence[Path]) -> list[Result]:
    if not paths:
        raise InputError("Name at least one run folder.")
    folders = list(dict.fromkeys(folder.resolve() for path in paths for folder in _run_folders(path)))
    root = os.path.commonpath([folder.parent for folder in folders])
    results = []
    for number, path in enumerate(folders, 1):
        try:
            results += _read(number, str(path.relative_to(root)), RunFolder(path))
        except (LookupError, TypeError) as error:
            raise InputError(f"The run in {path} is damaged: {error!r}") from None
    if not results:
        raise InputError("No run has a finished evaluation episode yet.")
    return results


def _run_folders(path: Path) -> Iterator[Path]:
    found = [path] if RunFolder(path).exists() else sorted(file.parent for file in path.rglob("run.json"))
    if not found:
        raise InputError(f"{path} is not a run folder, and holds none.")
    yield from found


def _read(number: int, name: str, folder: RunFolder) -> list[Result]:
    manifest = folder.read()
    if manifest["kind"].startswith("probe"):
        print(f"Left out: {folder.path} holds a probe, which has a plot of its own.", file=sys.stderr)
        return []
    settings, is_eval = manifest["settings"], manifest["kind"] == "eval"
    trained = " ".join(str(settings[key]) for key in ("model", "algo") if key in settings)
    wanted = settings["episodes" if is_eval else "eval_episodes"]
    run = Run(number, name, settings["policy"] if is_eval else trained, folder, settings, wanted)
    results: dict[str, Result] = {}
    for record, place in folder.episodes.with_places():
        if (key := repr((record["env"], record["kwargs"]))) not in results:
            results[key] = Result(run, Tally(EnvSpec(record["env"], record["kwargs"])))
        results[key].tally.add(record)
        results[key].seeds.append(record["seed"])
        results[key].places.append(place)
    if not results:
        print(f"Left out: {folder.path} has no finished evaluation episode yet.", file=sys.stderr)
    return list(results.values())
