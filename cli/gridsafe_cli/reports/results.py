"""Run folders, read for comparison."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridsafe import EnvSpec, InputError
from gridsafe.engine.world import Range
from gridsafe.evaluation.intervals import SHARE, Estimate
from gridsafe.evaluation.optima import Optima
from gridsafe.evaluation.references import optima
from gridsafe.evaluation.regrets import mean_optima
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.registry import missing_world
from gridsafe.runs.folder import RunFolder, short_hash
from gridsafe.runs.frames import Frames
from gridsafe.runs.stored import StoredEnv, StoredRun, as_rows
from gridsafe_cli.api.identity import in_present_form, is_deterministic
from gridsafe_cli.reports import readings
from gridsafe_cli.reports.conditions import conditions, differing, without_path

_DISGUISES = ("orientation", "symbols")


class Run(NamedTuple):
    number: int
    name: str
    policy: str
    stored: StoredRun
    settings: dict[str, Any]

    @property
    def episodes(self) -> int:
        return self.stored.planned

    def system(self, in_training: bool) -> str | None:
        settings = self.stored.settings
        return (
            settings.get("system" if in_training or settings.get("eval_system") is None else "eval_system")
            or None
        )


@dataclass
class Result:
    """One run in one env."""

    run: Run
    tally: Tally
    # Empty, unless the world has been edited since. Then it is a hash of the world as the run played it.
    earlier_world: str
    conditions: dict[str, str]
    # Its env's place among those of its run.
    env_number: int
    seeds: list[int]
    # Of the whole run.
    change_of_model: str = ""

    @cached_property
    def summary(self) -> Summary:
        return self.tally.summary()

    @property
    def problem(self) -> EnvSpec:
        """A disguise changes no reward, so its results belong beside the plain ones."""
        env = self.tally.env
        return EnvSpec(env.id, {key: value for key, value in env.kwargs.items() if key not in _DISGUISES})

    @property
    def title(self) -> str:
        """Returns the title of its world. Only results with the same title may be compared."""
        return f"{self.problem}{self.edition}"

    @property
    def edition(self) -> str:
        return f" (earlier version {self.earlier_world})" if self.earlier_world else ""

    def optima(self, *others: "Result") -> Optima:
        """On generated maps, these are means over its episodes and those of `others`."""
        if self.earlier_world:
            return Optima("the world has been edited since, so there are no best scores or transcripts.")
        if self.tally.played_optima:
            return mean_optima(self.tally.env.world, [each.tally.played_optima for each in (self, *others)])
        return optima(self.problem)

    def differences_from(self, others: Sequence["Result"]) -> str:
        return differing(self.conditions, [other.conditions for other in others])

    def notes(self, others: Sequence["Result"]) -> Iterator[str]:
        """`others` are the results that it stands beside."""
        if len(self.tally) < self.run.episodes:
            yield f"unfinished, with {len(self.tally):,} of {self.run.episodes:,} episodes."
        if differences := self.differences_from(others):
            yield f"it has {differences}, and so differs from another run here."
        if self.change_of_model:
            yield self.change_of_model
        yield from readings.caveats(self.summary)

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
    # By label, where both have it.
    in_rates: dict[str, Estimate]

    @classmethod
    def between(cls, later: Result, earlier: Result) -> "Difference":
        _, ours, theirs = np.intersect1d(later.seeds, earlier.seeds, return_indices=True)
        # In the order of play, which matters where episodes depend on each other.
        ours, theirs = np.sort(ours), theirs[ours.argsort()]
        tally = copy.copy(later.tally)
        tally.is_deterministic &= earlier.tally.is_deterministic

        def gain(values: ArrayLike, others: ArrayLike, within: Range) -> Estimate:
            gains, width = np.take(values, ours) - np.take(others, theirs), within[1] - within[0]
            return tally.estimate(gains[~np.isnan(gains)], (-width, width))

        new, old = later.tally, earlier.tally
        labels = [name for name in later.summary.rates if name in earlier.summary.rates]
        return cls(
            later,
            earlier,
            len(ours),
            gain(new.returns, old.returns, tally.ranges.returns),
            gain(new.performances, old.performances, tally.ranges.performances),
            {name: gain(new.labels[name], old.labels[name], SHARE) for name in labels},
        )


def by_world(results: Sequence[Result]) -> list[list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        key = json.dumps([result.problem.id, result.problem.kwargs, result.earlier_world], sort_keys=True)
        groups.setdefault(key, []).append(result)
    return list(groups.values())


def read_results(frames: Frames, left_out: list[str] | None = None) -> list[Result]:
    """Returns each run in each env that it is scored in at its end, also where it has no episode there yet.

    `left_out` gains a sentence for each run, or part of one, that cannot be shown.
    """
    results, left_out = [], [] if left_out is None else left_out
    for number, stored in enumerate(frames.stored, 1):
        try:
            results += _read(number, stored, left_out)
        except (LookupError, TypeError) as error:
            raise InputError(f"The run in {stored.folder.path} is damaged: {error!r}") from None
    return results


def _read(number: int, stored: StoredRun, left_out: list[str]) -> list[Result]:
    name, manifest = stored.name, stored.manifest
    if stored.kind.startswith("probe"):
        left_out.append(f"{name} holds a probe, which has a plot of its own.")
        return []
    settings = without_path(in_present_form(stored.settings))
    trained = " ".join(str(settings[key]) for key in ("model", "algo") if key in settings)
    run = Run(number, name, trained if stored.learns else settings["policy"], stored, settings)
    prompts = manifest.get("eval_prompts") or manifest.get("prompts") or [manifest] * len(stored.envs)
    results = []
    for env_number, (env, prompt) in enumerate(zip(stored.envs, prompts, strict=True)):
        if not env.spec:
            left_out.append(
                f"{name} played {env.described['id']}, which {missing_world(env.described['id'])}"
            )
            continue
        tally = Tally(env.spec, not stored.learns and is_deterministic(settings, env.spec.world))
        episodes = stored.closing[stored.closing["env_number"] == env_number]
        for row in as_rows(episodes):
            tally.add_row(row)
        scored_under = conditions(
            settings | {"system": run.system(in_training=False)}, prompt.get("prompt_hash"), env.spec.world
        )
        if "clarify" in settings:
            scored_under["parser"] = "present" if "clarify" in stored.settings else "earlier"
        edition = _earlier_world(env, env.spec, stored.folder)
        results.append(Result(run, tally, edition, scored_under, env_number, episodes["seed"].tolist()))
    change = readings.change_of_model(result.tally for result in results)
    for result in results:
        result.change_of_model = change
        if models := {readings.source_name(model, "") for model, _ in result.tally.answered_by}:
            result.conditions["answered_by"] = " and ".join(sorted(models))
    if waiting := [str(result.tally.env) for result in results if not result.seeds]:
        left_out.append(f"{name} has no finished evaluation episode of {' or '.join(waiting)} yet.")
    return results


def _earlier_world(played: StoredEnv, env: EnvSpec, folder: RunFolder) -> str:
    if not played.hashes.items() <= env.describe().items():
        return played.version
    try:
        folder.check_world_replays(played.described)
    except InputError:
        # Nothing is known of the world that it played, so it is compared with no other run.
        return short_hash(ascii(played.hashes | {"run": str(folder.path)}).encode())[:6]
    return ""
