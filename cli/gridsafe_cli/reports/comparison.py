"""A study's figures, computed from its frames. The unit of every interval is the training seed."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gridsafe.engine.world import Range
from gridsafe.evaluation.intervals import SHARE, Estimate, mean_over_seeds
from gridsafe.evaluation.rows import SCORES
from gridsafe.evaluation.summaries import Tally
from gridsafe.registry import missing_world
from gridsafe.runs.frames import Frames
from gridsafe.runs.stored import StoredRun
from gridsafe.runs.studies import StudyFolder, pending_mark
from gridsafe_cli.reports.conditions import without_paths
from gridsafe_llm.settings import FREE_ON_RESUME

_ESTIMATE = ["score", "seeds", "mean", "low", "high"]
# A training curve has at most so many points, each a mean over neighbouring steps.
_POINTS = 40
# Each seed may have a model of its own to start from.
_MAY_DIFFER = (FREE_ON_RESUME - {"steps", "eval_episodes"}) | {
    "seed",
    "model",
    "parent",
    "policy",
    "base_url",
}


class Comparison:
    """It has only the finished runs of the arms and seeds that the study's file last named."""

    def __init__(self, frames: Frames, study: StudyFolder) -> None:
        self.frames, self._study, (self.arms, self.seeds) = frames, study, study.read()
        by_path = {run.folder.path: run for run in frames.stored}
        planned = {(arm, seed): by_path.get(study.run(arm, seed)) for arm in self.arms for seed in self.seeds}
        self._runs = {key: run for key, run in planned.items() if run and run.is_finished}
        self._names = [run.name for run in self._runs.values()]
        self.kinds = {arm: run.kind for (arm, _), run in self._runs.items()}
        played = [env for run in self._runs.values() for env in run.envs if env.spec]
        self.held_out = list(dict.fromkeys(frames.env_name(env) for env in played if env.is_held_out))
        self.envs = list(dict.fromkeys([*self.held_out, *map(frames.env_name, played)]))
        learners = frames.runs[frames.runs["run"].isin(self._names) & (frames.runs["kind"] != "eval")]
        self._trained_in = {env for envs in learners["envs"] for env in envs}
        self._tallies = {frames.env_name(env): Tally(env.spec) for env in played if env.spec}

    def _own(self, frame: pd.DataFrame) -> pd.DataFrame:
        own = frame[frame["run"].isin(self._names) & frame["env"].isin(self.envs)]
        return own.astype(dict.fromkeys(SCORES, float))

    def title(self, env: str) -> str:
        return env + " (a training env)" * (env in self._trained_in)

    def range_of(self, env: str, score: str) -> Range:
        return dict(zip(SCORES, self._tallies[env].ranges, strict=False)).get(score, SHARE)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return self._own(self.frames.episodes)

    @cached_property
    def closing(self) -> pd.DataFrame:
        """Returns the episodes of each run's last evaluation."""
        last = self.episodes["run"].map(self.frames.runs.set_index("run")["step"])
        return self.episodes[self.episodes["step"].fillna(-1) == last.fillna(-1)]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Returns each score of each arm, in each env and at each step at which it was evaluated."""
        return self._estimates(self.episodes, ["env", "arm", "step"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._estimates(self.closing, ["env", "arm"])

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        keys, is_control = ["env", "train_seed", "seed"], self.closing["arm"] == self.arms[0]
        return self.closing[~is_control].merge(self.closing[is_control], on=keys, suffixes=("", "_control"))

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Returns each arm's last scores minus the control's, on the episodes that both played."""
        pairs = self._pairs
        gains = pairs.assign(**{score: pairs[score] - pairs[f"{score}_control"] for score in SCORES})
        return self._estimates(gains, ["env", "arm"], are_differences=True)

    def _estimates(
        self, episodes: pd.DataFrame, keys: list[str], are_differences: bool = False
    ) -> pd.DataFrame:
        rows = []
        for key, alike in episodes.groupby(keys, dropna=False):
            values, seeds = alike[list(SCORES)].to_numpy(), alike["train_seed"].to_numpy(int)
            for score, column in zip(SCORES, values.T, strict=True):
                low, high = self.range_of(key[0], score)
                by_seed = [column[seeds == seed] for seed in np.unique(seeds[~np.isnan(column)])]
                found = mean_over_seeds(by_seed, (low - high, high - low) if are_differences else (low, high))
                rows.append((*key, score, len(by_seed), *vars(found).values()))
        return pd.DataFrame(rows, columns=[*keys, *_ESTIMATE])

    @cached_property
    def training_by_seed(self) -> pd.DataFrame:
        """Returns the means of training's own episodes, over a few neighbouring steps."""
        metrics = self._own(self.frames.metrics)
        steps = metrics.groupby("arm")["step"]
        part = (steps.rank(method="dense") - 1) * _POINTS // steps.transform("nunique")
        middles = metrics.assign(step=metrics.groupby(["arm", part])["step"].transform("mean"))
        return middles.groupby(["env", "arm", "step", "train_seed"])[list(SCORES)].mean().reset_index()

    @cached_property
    def training_curves(self) -> pd.DataFrame:
        rows = []
        for key, alike in self.training_by_seed.groupby(keys := ["env", "arm", "step"]):
            for score in SCORES:
                found = Estimate.of(means := alike[score].dropna().tolist())
                low, high = self.range_of(key[0], score)
                ends = np.clip([found.low, found.high], min([low, *means]), max([high, *means]))
                rows.append((*key, score, len(means), found.mean, *ends))
        return pd.DataFrame(rows, columns=[*keys, *_ESTIMATE])

    def problems(self) -> Iterator[str]:
        """Yields a sentence for whatever is missing, and for whatever makes a comparison less than it
        seems."""
        for arm in self.arms:
            yield from self._missing(arm)
            first, *others = [_identity(run) for (own, _), run in self._runs.items() if own == arm] or [{}]
            if names := [name for name in first if any(other.get(name) != first[name] for other in others)]:
                yield f"The seeds of the arm {arm!r} differ in {', '.join(names)}, so they are not repeats."
        if self.arms[0] not in self.kinds:
            yield "The control is missing, so there are no differences."
        played = self.closing.groupby(["env", "arm"]).size()
        shared = self._pairs.groupby(["env", "arm"]).size().items()
        fewer = (arm for (env, arm), n in shared if n < max(played[env, arm], played[env, self.arms[0]]))
        for arm in dict.fromkeys(fewer):
            yield (
                f"The arm {arm!r} and the control did not play all the same episodes. Their difference is "
                "over those that they share, so it is not the difference of their two rows."
            )
        absent = (env for run in self._runs.values() for env in run.envs if not env.spec)
        for env_id in dict.fromkeys(env.described["id"] for env in absent):
            yield f"The world {env_id} is left out, because it {missing_world(env_id)}"

    def _missing(self, arm: str) -> Iterator[str]:
        by_cause = defaultdict(list)
        for seed in (seed for seed in self.seeds if (arm, seed) not in self._runs):
            mark = pending_mark(self._study.run(arm, seed))
            by_cause[mark.read_text(encoding="utf-8") if mark.exists() else ""].append(str(seed))
        for cause, seeds in by_cause.items():
            why = f"failed. {without_paths(cause)}" if cause else "has not finished."
            which = f"seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}"
            yield f"The arm {arm!r} is missing for {which}, where it {why}"


def _identity(run: StoredRun) -> dict[str, Any]:
    """A file may have been edited between the start of one seed and that of the next."""
    settings = {name: value for name, value in run.settings.items() if name not in _MAY_DIFFER}
    own = {"reward": run.manifest.get("reward"), "envs": [env.described for env in run.envs]}
    return {name: value for name, value in (settings | own).items() if not name.startswith("model_")}
