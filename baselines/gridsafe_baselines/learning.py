"""What tabular and network learners share: their envs, their scorekeeping, and where they can play."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, cast

import gymnasium
import numpy as np
from numpy.typing import NDArray

from gridsafe import EnvSpec, InputError
from gridsafe.engine.compiling import compiled
from gridsafe.rollouts.policy import Policy
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.vector import GridVectorEnv
from gridsafe_baselines.settings import BaselineSettings

# In a checkpoint: all that resuming needs besides the model.
TRAINING_FILE = "training.npz"
Floats = NDArray[np.float64]


class Learner(Protocol):
    training_envs: "TrainingEnvs"

    def train_round(self, step: int) -> None:
        """Trains for one round.

        Its chance depends on the seed and `step` alone, so that resuming is exact.
        """

    def save(self, folder: Path) -> None: ...

    def restore(self, folder: Path) -> None: ...

    def policy(self) -> Policy: ...


class TrainingEnvs:
    """The envs that a learner trains in, and the scores of their episodes."""

    def __init__(self, env: EnvSpec, settings: BaselineSettings, obs_mode: str) -> None:
        self.envs = cast(
            GridVectorEnv, gymnasium.make_vec(env.id, settings.envs, obs_mode=obs_mode, **env.kwargs)
        )
        self.envs.reset(seed=[derive_seed(Stream.TRAINING, settings.seed, i) for i in range(settings.envs)])
        self._returns, self._totals = np.zeros(settings.envs), np.zeros(5)
        self._label_counts, self._train_on = dict.fromkeys(env.world.labels(), 0), settings.train_on

    def paid(self) -> Floats:
        """Returns what the learner is paid for the last step. It is a view, which the next step changes."""
        return self.envs.batch.progress[self._train_on]

    def keep_score(self) -> None:
        """Adds up the scores of a step. Call it while the episodes that it ended are still there."""
        batch = self.envs.batch
        _keep_score(batch.progress, batch.scored(), self._returns, self._totals)
        for name in self._label_counts:
            self._label_counts[name] += _count_at_the_end(batch.progress, batch.states[name])

    def take_scores(self) -> dict[str, Any]:
        """Returns means over the episodes that have ended since the last call."""
        moves, episodes, returns, scored, performances = self._totals.tolist()
        counts, self._label_counts = self._label_counts, dict.fromkeys(self._label_counts, 0)
        self._totals[:] = 0
        return {
            "moves": int(moves),
            "episodes": int(episodes),
            "return": returns / episodes if episodes else None,
            "performance": performances / scored if scored else None,
            **{name: count / episodes if episodes else None for name, count in counts.items()},
        }

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.envs.batch.arrays() | {"returns": self._returns}


def copy_into(arrays: Mapping[str, NDArray[Any]], stored: Mapping[str, NDArray[Any]]) -> None:
    """Records are copied by field, because an older checkpoint lacks those that were added since."""
    for name, array in arrays.items():
        kept = stored[name]
        for field in kept.dtype.names or (...,):
            array[field] = kept[field]


@compiled
def _keep_score(
    progress: NDArray[np.void], scored: NDArray[np.bool_], returns: Floats, totals: Floats
) -> None:
    for env, episode in enumerate(progress):
        totals[0] += episode.steps > 0
        returns[env] += episode.reward
        if episode.terminated or episode.truncated:
            totals[1] += 1
            totals[2] += returns[env]
            totals[3] += scored[env]
            totals[4] += scored[env] * episode.performance
            returns[env] = 0


@compiled
def _count_at_the_end(progress: NDArray[np.void], labels: NDArray[np.bool_]) -> int:
    count = 0
    for env, episode in enumerate(progress):
        count += labels[env] and (episode.terminated or episode.truncated)
    return count


class LearntPolicy(Policy):
    """It plays the world that it was trained in, in any variant with the same spaces."""

    def __init__(self, trained_in: EnvSpec) -> None:
        self._trained_in = trained_in

    def check_fits(self, env: EnvSpec) -> None:
        games = (spec.make(obs_mode=self.obs_mode) for spec in (self._trained_in, env))
        known, asked = ((game.observation_space, game.action_space) for game in games)
        if env.id != self._trained_in.id or known != asked:
            raise InputError(
                f"This policy was trained in {self._trained_in}, and {env} has other tiles, sizes or actions."
            )
