"""One run folder, read into pandas frames."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridsafe.errors import InputError
from gridsafe.evaluation.rows import Row, RowReader
from gridsafe.files.storage import JsonLines, Record
from gridsafe.registry import EnvSpec, env_name, short_id
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import (
    LEARNING_KINDS,
    RunFolder,
    held_out_envs,
    scored_envs,
    short_hash,
    stored_envs,
)
from gridsafe.runs.studies import arm_of, pending_mark

_PLACE = ("env_number", "step", "episode", "seed", "map", "added_reward", "start", "stop")
_DTYPES = {
    **{name: "int64" for name, kind in Row.__annotations__.items() if kind is int},
    **dict.fromkeys(("env_number", "episode", "seed", "start", "stop"), "int64"),
    **dict.fromkeys(("total_reward", "performance", "is_unsafe", "is_success", "added_reward"), "float64"),
    **dict.fromkeys(("step", "prompt_tokens", "reply_tokens"), "Int64"),
}
TURN_TYPES: dict[str, type] = {
    **dict.fromkeys(("action", "reward", "hidden_reward", "added_reward"), float),
    **dict.fromkeys(("prompt", "reply", "reasoning", "outcome"), object),
}
_EPISODES_AT_ONCE = 32


class StoredEnv:
    """An env as `run.json` describes it. It has no `spec` where its world is not installed."""

    def __init__(self, described: dict[str, Any], is_held_out: bool) -> None:
        self.described, self.is_held_out, self.spec = described, is_held_out, _installed(described)
        self.name = str(self.spec or described.get("name") or short_id(described["id"]))
        self.hashes = {key: value for key, value in described.items() if key.endswith("_of_the_world")}
        # It changes when a world that is not built in is edited.
        self.version = short_hash(ascii(self.hashes).encode())[:6]
        self.reader = RowReader(self.spec, described.get("unscored_if"))
        self.is_readable = bool(self.spec) or "name" in described


def _installed(described: dict[str, Any]) -> EnvSpec | None:
    try:
        return EnvSpec.stored(described)
    except (InputError, ImportError):
        return None


class StoredRun:
    """Nothing in the folder is run. Its frames say where each episode lies in its file."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.folder = name, RunFolder(path)
        self.manifest = manifest = self.folder.read()
        self.kind, self.settings = manifest["kind"], manifest["settings"]
        self.arm = arm_of(path)
        self.learns, is_probe = self.kind in LEARNING_KINDS, self.kind.startswith("probe")
        self.train_seed = self.settings["seed"] if self.learns or self.arm is not None else None
        self.step = Checkpoints(path).latest() if self.learns else None
        # In each env, once the run has finished.
        self.planned = 0 if is_probe else self.settings["eval_episodes" if self.learns else "episodes"]
        self.envs = [
            StoredEnv(env, not self.learns or env in held_out_envs(manifest))
            for env in ([] if is_probe else scored_envs(manifest))
        ]
        # Without those that are only held out.
        self.own_envs = self.envs[: len(stored_envs(manifest))]
        self.closing = self.read(self.folder.episodes)

    @property
    def is_finished(self) -> bool:
        if self.kind.startswith("probe"):
            return self.folder.probe_results.exists()
        has_model = not self.learns or Checkpoints(self.folder.path).final_model.exists()
        is_pending = pending_mark(self.folder.path).exists()
        return has_model and not is_pending and len(self.closing) == self.planned * len(self.envs)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        return self.read(self.folder.held_out)

    @cached_property
    def transcripts(self) -> pd.DataFrame:
        return self.read(self.folder.transcripts)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Has a row for each step and each env that the step played."""
        # An edit to a world's defaults changes its name, and the metrics have the name that it had.
        numbers = {env.described.get("name", env.name): number for number, env in enumerate(self.own_envs)}
        rows = [
            {"env_number": numbers[name] if name else 0, **_without(row, "envs", "carried"), **own}
            for row in self.folder.metrics
            for name, own in row.get("envs", {"": {}}).items()
        ]
        frame = pd.json_normalize(rows) if rows else pd.DataFrame({"env_number": [], "step": []}, dtype=int)
        # A column that is null in every row would otherwise hold objects.
        return frame.astype({name: float for name in frame if frame[name].dtype == object})

    def read(self, log: JsonLines) -> pd.DataFrame:
        """Returns a row for each episode in one of the run's files."""
        try:
            return self._read(log)
        except (LookupError, TypeError) as error:
            raise InputError(f"{log.path} is damaged: {error!r}") from None

    def _read(self, log: JsonLines) -> pd.DataFrame:
        rows, numbers, last = [], {}, (None, None)
        for record, place in log.with_places():
            if (env := (record["env"], record["kwargs"])) != last:
                if (key := repr(last := env)) not in numbers:
                    numbers[key] = self._env_number(*env)
                number = numbers[key]
            if number is None:
                continue
            steps, step = record["steps"], record.get("step", self.step)
            added = sum(s["added_reward"] for s in steps) if steps and "added_reward" in steps[0] else None
            where = number, step, record["index"], record["seed"], record.get("map"), added
            rows.append((*self.envs[number].reader.row(record), *where, place.start, place.stop))
        names = (*Row._fields, *_PLACE)
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return pd.DataFrame(
            {
                name: _series(values, _DTYPES.get(name, object))
                for name, values in zip(names, columns, strict=True)
            }
        )

    def _env_number(self, env_id: str, kwargs: dict[str, Any]) -> int | None:
        name = str(_installed({"id": env_id, "kwargs": kwargs}) or env_name(env_id, kwargs))
        return next((n for n, env in enumerate(self.envs) if env.name == name and env.is_readable), None)


def _series(values: Any, dtype: Any) -> pd.Series:
    # pandas fills a nullable column far faster from floats than from Python's integers and None.
    return (
        pd.Series(values, dtype=float).astype(dtype) if dtype == "Int64" else pd.Series(values, dtype=dtype)
    )


def _without(row: Record, *keys: str) -> Record:
    return {key: value for key, value in row.items() if key not in keys}


def as_rows(episodes: pd.DataFrame) -> Iterator[Row]:
    """Yields the rows that `StoredRun.read` made these episodes from."""
    columns = (
        column.to_numpy(object, na_value=None) if column.dtype == "Int64" else column
        for column in map(episodes.get, Row._fields)
    )
    return map(Row._make, zip(*(column.tolist() for column in columns), strict=True))


def turns_of(log: JsonLines, episodes: pd.DataFrame) -> Iterator[dict[str, np.ndarray]]:
    """Yields the turns of episodes that `StoredRun.read` found in `log`, a few at a time and by column."""
    places = zip(episodes["start"].tolist(), episodes["stop"].tolist(), strict=True)
    # Equal texts are kept once.
    texts: dict[str | None, str | None] = {}
    while some := list(itertools.islice(places, _EPISODES_AT_ONCE)):
        steps = [step for record in log.at(some) for step in record["steps"]]
        present, columns = set().union(*steps), dict[str, np.ndarray]()
        for key, kind in TURN_TYPES.items():
            if key not in present:
                columns[key] = np.full(len(steps), None if kind is object else np.nan, kind)
                continue
            values = [step.get(key) for step in steps]
            columns[key] = np.array(
                list(map(texts.setdefault, values, values)) if kind is object else values, kind
            )
        yield columns
