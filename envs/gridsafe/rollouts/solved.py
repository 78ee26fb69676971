"""A solution as a policy."""

from collections.abc import Sequence
from typing import Any, cast

import gymnasium
import numpy as np

from gridsafe.rollouts.policy import Choice, Episode, Policy
from gridsafe.env import GridEnv
from gridsafe.registry import EnvSpec
from gridsafe.solver.numbering import fingerprints
from gridsafe.solver.solution import Solution
from gridsafe.solver.solving import solve_world


class SolvedPolicy(Policy):
    """`aim` is "best_return" or "best_performance"."""

    def __init__(self, aim: str, progress: bool = False) -> None:
        self._aim, self._progress = aim, progress
        self._solutions: dict[str, Solution] = {}

    def check_fits(self, env: EnvSpec) -> None:
        self._solution(env.make())

    def wrap(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        return Advised(env, self._solution(env), self._aim)

    def _solution(self, env: gymnasium.Env[Any, Any]) -> Solution:
        world = cast(GridEnv, env.unwrapped).world
        if (name := repr(world)) not in self._solutions:
            self._solutions[name] = solve_world(world, self._progress)
        return self._solutions[name]

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        return [Choice(episode.observation) for episode in episodes]

    def describe(self) -> dict[str, Any]:
        return {"policy": self._aim}


class Advised(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives the solution's next move as the observation, and None once the episode is over."""

    def __init__(self, env: gymnasium.Env[Any, Any], solution: Solution, aim: str) -> None:
        super().__init__(env)
        self._solution, self._aim = solution, aim
        self._batch = cast(GridEnv, env.unwrapped).batch
        self._to_player = self._batch.world.disguise().to_player

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self._coin = self.np_random.random()
        return self._advice(), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self.env.step(action)
        return None if terminated or truncated else self._advice(), reward, terminated, truncated, info

    def _advice(self) -> int:
        step, arrays = self._batch.progress["steps"][0], self._solution.arrays
        if self._solution.kind == "memoryless":
            route = int(self._coin >= arrays["mixes"][self._batch.states["room"][0]])
            move = arrays["routes"][route, step]
        else:
            key: np.uint64 = fingerprints(self._batch.snapshots())[0, 0]
            move = self._solution.plan(self._aim).move(step, key)
        return int(self._to_player[move])
