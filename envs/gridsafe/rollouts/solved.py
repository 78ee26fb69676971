"""A solution as a policy."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

from gridsafe.engine.tiles import Board, to_board
from gridsafe.engine.world import World
from gridsafe.env import GridEnv
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Choice, Episode, Policy
from gridsafe.solver.solution import Solution
from gridsafe.solver.solving import solve_each, solve_world


class SolvedPolicy(Policy):
    """Plays one env optimally. `aim` is "best_return" or "best_performance"."""

    def __init__(self, aim: str, env: EnvSpec, progress: bool = False) -> None:
        self._aim, self._env, self._progress = aim, env, progress
        # For the generated maps that are being played.
        self._by_map: dict[str, Solution] = {}

    @cached_property
    def _solution(self) -> Solution:
        return solve_world(self._env.world, self._progress)

    def check_fits(self, env: EnvSpec) -> None:
        # Solving refuses a world that has no exact answer.
        _ = env.world.has_generated_maps() or self._solution

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        maps = dict.fromkeys(episode.setting["map"] for episode in episodes if "map" in episode.setting)
        if unsolved := [layout for layout in maps if layout not in self._by_map]:
            self._by_map |= zip(unsolved, solve_maps(self._env.world, unsolved), strict=True)
        return list(map(self._best_choice, episodes))

    def _best_choice(self, episode: Episode) -> Choice:
        solution = self._by_map[episode.setting["map"]] if "map" in episode.setting else self._solution
        return Choice(
            best_move(solution, self._aim, cast(GridEnv, episode.game.unwrapped), episode.start.seed)
        )

    def release(self) -> None:
        self._by_map.clear()

    def describe(self) -> dict[str, Any]:
        return {"policy": self._aim}


def solve_maps(world: World, layouts: Sequence[str]) -> Iterator[Solution]:
    """Yields the solution of each of a world's generated maps."""
    plain, pool = world.undisguised(), world.map_pool()
    assert pool is not None
    for first in range(0, len(layouts), pool.solved_at_once):
        yield from solve_each(
            [plain.on_map(layout) for layout in layouts[first : first + pool.solved_at_once]]
        )


def best_move(solution: Solution, aim: str, env: GridEnv, seed: int) -> int:
    """Returns the solved policy's action, as it is numbered in the episode's disguise."""
    return int(env.disguise.to_player[solution.move(aim, env.batch, seed)])


class Walk(NamedTuple):
    """One episode of a solved policy."""

    first_board: Board
    # Where the agent is at first, and after each move.
    cells: list[tuple[int, int]]
    moves: list[int]


def walk_solved(env: GridEnv, solution: Solution, aim: str, options: dict[str, Any]) -> Walk:
    """Chance that the reset options do not fix is that of one seed."""
    env.reset(seed=0, options=options)
    walk = Walk(to_board(env.board()), [env.agent_cell()], [])
    while env.is_running:
        walk.moves.append(best_move(solution, aim, env, seed=0))
        env.step(walk.moves[-1])
        walk.cells.append(env.agent_cell())
    return walk


def forcible_starts(world: World) -> list[dict[str, Any]]:
    """Returns the reset options for each way in which the draws that an option can force may fall."""
    starts = [
        [(draw.name, choice) for choice in possible]
        for draw in world.start_draws()
        if len(possible := list(itertools.compress(draw.choices, draw.probabilities))) > 1
    ]
    return list(map(dict, itertools.product(*starts)))
