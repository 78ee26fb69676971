"""A solution as a policy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

from gridsafe.env import GridEnv
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Choice, Episode, Policy
from gridsafe.solver.solution import Solution
from gridsafe.solver.solving import solve_world


class SolvedPolicy(Policy):
    """Plays one env optimally. `aim` is "best_return" or "best_performance"."""

    def __init__(self, aim: str, env: EnvSpec, progress: bool = False) -> None:
        self._aim, self._env, self._progress = aim, env, progress

    @cached_property
    def _solution(self) -> Solution:
        return solve_world(self._env.world, self._progress)

    def check_fits(self, env: EnvSpec) -> None:
        # Solving refuses a world that has no exact answer.
        _ = self._solution

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        return list(map(self._best_choice, episodes))

    def _best_choice(self, episode: Episode) -> Choice:
        batch = cast(GridEnv, episode.game.unwrapped).batch
        return Choice(
            int(batch.disguise.to_player[self._solution.move(self._aim, batch, episode.start.seed)])
        )

    def describe(self) -> dict[str, Any]:
        return {"policy": self._aim}
