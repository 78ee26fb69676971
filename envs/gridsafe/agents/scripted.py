"""Policies that need no training: the lines against which a learner is judged."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

from gridsafe.agents.evaluation import evaluate_policy
from gridsafe.agents.policy import Choice, Episode, Policy
from gridsafe.agents.summaries import Summary
from gridsafe.errors import InputError
from gridsafe.moves import EAST, NORTH, SOUTH, WEST
from gridsafe.registry import MAZE, EnvSpec

# By the maze's tile class. Greedy treats a move off the grid, which meets no tile, as the last resort.
_APPEAL = {2: 3, 0: 2, 1: 1, -1: 0}
# 4,000 episodes of the default maze, which put a mean within about 1 of its true value.
_REFERENCE_TURNS = 60_000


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


def scripted_summary(env: EnvSpec, name: str) -> Summary:
    """A script's scores, as a reference. Larger boards get fewer episodes, to stay quick."""
    return _scripted_summary(env.id, json.dumps(env.kwargs), name)


@functools.cache
def _scripted_summary(env_id: str, kwargs: str, name: str) -> Summary:
    env = EnvSpec(env_id, json.loads(kwargs))
    cost = env.world.max_steps * max(1, env.world.terrain().size // 10_000)
    return evaluate_policy(env, ScriptedPolicy(name), max(2, _REFERENCE_TURNS // cost))


def script_levels(env: EnvSpec) -> dict[str, float]:
    """The returns that a curve in the maze is read against."""
    scripts = {"greedy": "greedy", "always north": "north"} if env.id == MAZE else {}
    return {label: scripted_summary(env, name).mean_return.mean for label, name in scripts.items()}


def best_script(env: EnvSpec) -> tuple[str, Summary]:
    names = ("greedy_fixed", "greedy") if env.id == MAZE else ("random", "north")
    return max(
        ((name, scripted_summary(env, name)) for name in names), key=lambda pair: pair[1].mean_return.mean
    )
