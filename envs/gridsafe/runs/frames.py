"""Any number of runs as tidy pandas frames."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gridsafe.errors import InputError
from gridsafe.evaluation.rows import SCORES
from gridsafe.files.storage import JsonLines
from gridsafe.runs.locating import find_runs
from gridsafe.runs.stored import TURN_TYPES, StoredEnv, StoredRun, turns_of

_KEYS = ["run", "arm", "train_seed", "step", "env"]
_COUNTS = "turns north east south west invalid cut refused clarified prompt_tokens reply_tokens"
# A run, one of its files, and the episodes in that file.
_Part = tuple[StoredRun, JsonLines, pd.DataFrame]


class Frames:
    """What `gridsafe_cli.load` returns. [Studies](studies.md#frames) lists the columns of its pandas frames.

    >>> from gridsafe_cli import evaluate, load
    >>> summaries = evaluate("BoatRace:max_steps=5", "north", "runs/north", episodes=3)
    >>> frames = load("runs/north")
    >>> len(frames.runs), len(frames.episodes), len(frames.turns)
    (1, 3, 15)
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self.stored: list[StoredRun] = []
        for name, path in find_runs(folders).items():
            try:
                self.stored.append(StoredRun(name, path))
            except (LookupError, TypeError) as error:
                raise InputError(f"The run in {path} is damaged: {error!r}") from None
        self._versions = defaultdict(set)
        for env in (env for run in self.stored for env in run.envs):
            self._versions[env.name].add(env.version)

    def env_name(self, env: StoredEnv) -> str:
        """Two versions of an edited world must not be taken for one."""
        return env.name + f" (version {env.version})" * (len(self._versions[env.name]) > 1)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """This has a row for each run, with its settings."""
        rows = []
        for run in self.stored:
            about = {"run": run.name, "arm": run.arm, "train_seed": run.train_seed, "step": run.step}
            about |= {"kind": run.kind, "is_finished": run.is_finished}
            about["envs"] = tuple(map(self.env_name, run.own_envs))
            about["eval_envs"] = tuple(self.env_name(env) for env in run.envs if env.is_held_out)
            # The classic learners have a setting called envs.
            rows.append(about | {key + "_setting" * (key in about): v for key, v in run.settings.items()})
        return pd.DataFrame(rows).astype({"train_seed": "Int64", "step": "Int64"})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """This has a row for each training step and each env that the step played."""
        frame = _stacked(self._keyed(run, run.metrics) for run in self.stored).drop(columns="env_number")
        return frame.reindex(columns=list(dict.fromkeys([*_KEYS, *SCORES, *frame])))

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """This has a row for each episode of an evaluation. It has none of training's own episodes."""
        return self._episodes(self._evaluated()).drop(columns="added_reward")

    @cached_property
    def turns(self) -> pd.DataFrame:
        """This has a row for each turn of those episodes."""
        return self._turns(self._evaluated(), self.episodes).drop(columns="added_reward")

    @cached_property
    def transcripts(self) -> pd.DataFrame:
        """This has a row for each training episode that was stored. They are a small sample of each step."""
        return self._episodes(self._sampled())

    @cached_property
    def transcript_turns(self) -> pd.DataFrame:
        """This has a row for each turn of those training episodes."""
        return self._turns(self._sampled(), self.transcripts)

    def _evaluated(self) -> list[_Part]:
        return [
            part
            for run in self.stored
            for part in ((run, run.folder.held_out, run.held_out), (run, run.folder.episodes, run.closing))
        ]

    def _sampled(self) -> list[_Part]:
        return [(run, run.folder.transcripts, run.transcripts) for run in self.stored]

    def _keyed(self, run: StoredRun, rows: pd.DataFrame) -> pd.DataFrame:
        names = np.array(list(map(self.env_name, run.envs)), object)
        keyed = rows.assign(run=run.name, arm=run.arm, env=names[rows["env_number"]])
        return keyed.assign(train_seed=pd.Series(run.train_seed, rows.index, "Int64"))

    def _episodes(self, parts: list[_Part]) -> pd.DataFrame:
        frame = _stacked(self._keyed(run, rows) for run, _, rows in parts)
        frame = frame.rename(columns={"total_reward": "return"})
        for name in ("best_return", "best_performance"):
            frame[name] = np.array(
                [best[name] if best else math.nan for best in frame["optimum"].tolist()], float
            )
        own = [
            "episode",
            "seed",
            *SCORES,
            "added_reward",
            "best_return",
            "best_performance",
            *_COUNTS.split(),
        ]
        return frame[[*_KEYS, *own, "map"]].astype({"is_unsafe": "boolean", "is_success": "boolean"})

    def _turns(self, parts: list[_Part], episodes: pd.DataFrame) -> pd.DataFrame:
        pieces = [piece for _, log, rows in parts for piece in turns_of(log, rows)]
        counts = episodes["turns"].to_numpy()
        frame = episodes[[*_KEYS, "episode"]].take(np.repeat(np.arange(len(counts)), counts))
        frame = frame.reset_index(drop=True)
        frame["turn"] = np.arange(len(frame)) - np.repeat(counts.cumsum() - counts, counts)
        for key, kind in TURN_TYPES.items():
            frame[key] = pd.Series(
                np.concatenate([np.empty(0, kind), *(p[key] for p in pieces)]), dtype=kind, copy=False
            )
        return frame.astype({"action": "Int64"})


def _stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """An empty frame would spoil the types of the others' columns."""
    every = list(frames)
    return pd.concat([frame for frame in every if len(frame)] or every[:1], ignore_index=True)
