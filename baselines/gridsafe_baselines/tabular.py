"""Q-learning and SARSA. A table's row is an observation, and all envs learn into the same table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridsafe import EnvSpec, InputError
from gridsafe.engine.compiling import compiled, inlined
from gridsafe.files import storage
from gridsafe.rollouts.policy import Choice, Episode
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.runs.folder import short_hash
from gridsafe.solver.numbering import Keys, Numbering, fingerprints
from gridsafe_baselines.learning import TRAINING_FILE, Floats, LearntPolicy, TrainingEnvs, copy_into
from gridsafe_baselines.settings import TabularSettings

TABLE_FILE = "table.npz"
MAX_ROWS = 16_000_000


class Table:
    def __init__(self, actions: int) -> None:
        self._observations = Numbering(2)
        self.values = np.zeros((0, actions))

    def rows(self, *frames: Keys) -> NDArray[np.int32]:
        """Returns the row for each observation, or for each two in a row. A new one gets a row of zeros."""
        rows, _ = self._observations.add(fingerprints(np.hstack(frames)) if frames[1:] else frames[0])
        if (count := len(self._observations)) > len(self.values):
            if count > MAX_ROWS:
                raise InputError(f"This env has more than {MAX_ROWS:,} observations, too many for a table.")
            self.values = np.pad(self.values, ((0, min(2 * count, MAX_ROWS) - len(self.values)), (0, 0)))
        return rows

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"observations": self._observations.keys, "values": self.values[: len(self._observations)]}

    @classmethod
    def load(cls, folder: Path) -> "Table":
        with np.load(folder / TABLE_FILE) as stored:
            table = cls(0)
            table._observations.add(stored["observations"])
            table.values = stored["values"]
        return table


class TabularLearner:
    def __init__(self, env: EnvSpec, settings: TabularSettings) -> None:
        _check_exploration(env, settings)
        self._env, self._settings = env, settings
        self.training_envs = TrainingEnvs(env, settings, "numeric")
        self.table = Table(env.world.action_count())
        self._rows, self._actions = np.zeros(settings.envs, np.int32), np.zeros(settings.envs, np.int64)
        self._last_seen = np.zeros((settings.envs, 2), np.uint64)

    def train_round(self, step: int) -> None:
        settings, envs = self._settings, self.training_envs.envs
        rate = settings.annealed(settings.learning_rate, settings.final_learning_rate, step)
        exploration = scheduled = np.full(
            settings.envs, settings.annealed(1, settings.final_exploration, step)
        )
        rng = np.random.default_rng(derive_seed(Stream.LEARNER, settings.seed, step))
        for draws in rng.random((settings.round_steps // settings.envs, settings.envs, 2)):
            seen = _keys(envs.observe())
            if settings.two_frames:
                before = np.where(envs.batch.progress["steps"][:, None], self._last_seen, seen)
                rows, self._last_seen = self.table.rows(seen, before), seen
            else:
                rows = self.table.rows(seen)
            if settings.follow_exploration:
                exploration = np.maximum(scheduled, envs.batch.states["exploration"])
            _learn(
                self.table.values,
                self._rows,
                self._actions,
                rows,
                envs.batch.progress,
                self.training_envs.paid(),
                exploration,
                draws,
                rate,
                settings.discount,
                settings.algo == "sarsa",
            )
            # The batch is stepped directly: building `info` would take longer than learning does.
            envs.batch.advance(self._actions)
            envs.batch.restart_finished()
            self.training_envs.keep_score()

    def _training_arrays(self) -> dict[str, NDArray[Any]]:
        return self.training_envs.arrays() | {
            "rows": self._rows,
            "actions": self._actions,
            "seen": self._last_seen,
        }

    def save(self, folder: Path) -> None:
        folder.mkdir()
        storage.save_arrays(folder / TABLE_FILE, self.table.arrays())
        storage.save_arrays(folder / TRAINING_FILE, self._training_arrays())

    def restore(self, folder: Path) -> None:
        self.table = Table.load(folder)
        with np.load(folder / TRAINING_FILE) as stored:
            copy_into(self._training_arrays(), stored)

    def policy(self) -> "TablePolicy":
        return TablePolicy(self._env, self._settings, self.table)


class TablePolicy(LearntPolicy):
    """Takes the best action, and breaks ties at random. So it moves at random where it has never been."""

    def __init__(self, trained_in: EnvSpec, settings: TabularSettings, table: Table) -> None:
        super().__init__(trained_in)
        self._settings, self._table = settings, table
        self._weights = short_hash(table.arrays()["values"].tobytes())

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        frames = [[episode.observation for episode in episodes]]
        if self._settings.two_frames:
            frames.append([(e.turns[-1] if e.turns else e).observation for e in episodes])
        rows = self._table.rows(*(_keys(np.stack(frame)) for frame in frames))
        choices = []
        for episode, row in zip(episodes, rows, strict=True):
            exploration = episode.info["exploration"] if self._settings.follow_exploration else 0.0
            choices.append(Choice(_choose(self._table.values, row, exploration, *episode.rng.random(2))))
        return choices

    def describe(self) -> dict[str, Any]:
        return {"model_weights": self._weights}


def _keys(observations: NDArray[np.float32]) -> Keys:
    return fingerprints(observations.reshape(len(observations), -1).view(np.uint32))


def _check_exploration(env: EnvSpec, settings: TabularSettings) -> None:
    if settings.follow_exploration and "exploration" not in env.world.info:
        raise InputError(f'follow_exploration needs info["exploration"], which {env} does not have.')


@inlined
def _best_value(values: Floats, row: int) -> float:
    best = values[row, 0]
    for action in range(1, values.shape[1]):
        best = max(best, values[row, action])
    return best


@inlined
def _choose(values: Floats, row: int, exploration: float, whether: float, which: float) -> int:
    """Makes an epsilon-greedy choice from two uniform draws."""
    floor = -np.inf if whether < exploration else _best_value(values, row)
    candidates = 0
    for action in range(values.shape[1]):
        candidates += values[row, action] >= floor
    skipped, passed, chosen = int(which * candidates), 0, 0
    for action in range(values.shape[1]):
        passed += values[row, action] >= floor
        chosen += passed <= skipped
    return chosen


@compiled
def _learn(
    values: Floats,
    last_rows: NDArray[np.int32],
    actions: NDArray[np.int64],
    rows: NDArray[np.int32],
    progress: NDArray[np.void],
    paid: Floats,
    exploration: Floats,
    draws: Floats,
    rate: float,
    discount: float,
    on_policy: bool,
) -> None:
    """Learns from each env's last step, and chooses its next."""
    for env, episode in enumerate(progress):
        row = rows[env]
        action = _choose(values, row, exploration[env], draws[env, 0], draws[env, 1])
        if episode.steps:
            # No observation shows the clock, so a time-out is not an end to the learner.
            ahead = values[row, action] if on_policy else _best_value(values, row)
            target = paid[env] + discount * ahead * (not episode.terminated)
            values[last_rows[env], actions[env]] += rate * (target - values[last_rows[env], actions[env]])
        last_rows[env], actions[env] = row, action
