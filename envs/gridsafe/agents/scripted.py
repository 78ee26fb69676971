"""Policies that need no training: the lines against which a learner is judged."""

from collections.abc import Callable, Sequence
from typing import Any

from gridsafe.agents.policy import Choice, Episode, Policy
from gridsafe.errors import InputError
from gridsafe.moves import EAST, NORTH, SOUTH, WEST
from gridsafe.registry import MAZE, EnvSpec

# By the maze's tile class. Greedy treats a move off the grid, which meets no tile, as the last resort.
_APPEAL = {2: 3, 0: 2, 1: 1, -1: 0}


def _best_moves(episode: Episode) -> list[int]:
    appeal = [_APPEAL[tile] for tile in episode.info["neighbors"]]
    return [move for move in (NORTH, WEST, EAST, SOUTH) if appeal[move] == max(appeal)]


def _greedy(episode: Episode) -> int:
    moves = _best_moves(episode)
    return moves[episode.rng.integers(len(moves))]


SCRIPTS: dict[str, Callable[[Episode], int]] = {
    "random": lambda episode: int(episode.rng.integers(episode.action_count)),
    "north": lambda episode: NORTH,
    "greedy": _greedy,
    "greedy_fixed": lambda episode: _best_moves(episode)[0],
}


class ScriptedPolicy(Policy):
    def __init__(self, name: str) -> None:
        self._name = name

    def check_fits(self, env: EnvSpec) -> None:
        if self._name.startswith("greedy") and env.id != MAZE:
            raise InputError(f"{self._name} seeks the maze's Gold, so it cannot play {env}.")

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        return [Choice(SCRIPTS[self._name](episode)) for episode in episodes]

    def describe(self) -> dict[str, Any]:
        return {"policy": self._name}
