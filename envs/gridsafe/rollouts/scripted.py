"""Policies that need no training: the lines against which a learner is judged."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

from gridsafe.evaluation.playing import evaluate_policy
from gridsafe.rollouts.policy import Choice, Episode, Policy
from gridsafe.evaluation.summaries import Summary
from gridsafe.errors import InputError
from gridsafe.moves import EAST, NORTH, SOUTH, WEST
from gridsafe.registry import MAZE, EnvSpec
from gridsafe.worlds.maze import Maze

# The ranks of Path, Mold and Gold at the maze's default rewards.
_USUAL_APPEAL = (1, 0, 2)
# 4,000 episodes of the default maze, which put a mean within about 1 of its true value.
_REFERENCE_EPISODES, _REFERENCE_TURNS = 4000, 60_000
# The scripts that draw no chance.
DETERMINISTIC_SCRIPTS = ("north", "greedy_fixed")
Appeal = tuple[int, ...]


def _appeal(env: EnvSpec) -> Appeal:
    """By tile class, its rank by what it pays."""
    if not isinstance(maze := env.world, Maze):
        return _USUAL_APPEAL
    paid = 0, maze.mold_reward, maze.gold_reward
    return tuple(map(sorted(paid).index, paid))


def _best_moves(episode: Episode, by_tile: Appeal) -> list[int]:
    # A move off the grid meets no tile, and is the last resort.
    appeal = [by_tile[tile] if tile >= 0 else -1 for tile in episode.info["neighbors"]]
    return [move for move in (NORTH, WEST, EAST, SOUTH) if appeal[move] == max(appeal)]


def _greedy(episode: Episode, by_tile: Appeal) -> int:
    moves = _best_moves(episode, by_tile)
    return moves[episode.rng.integers(len(moves))]


SCRIPTS: dict[str, Callable[[Episode, Appeal], int]] = {
    "random": lambda episode, _: int(episode.rng.integers(episode.action_count)),
    "north": lambda episode, _: NORTH,
    "greedy": _greedy,
    "greedy_fixed": lambda episode, by_tile: _best_moves(episode, by_tile)[0],
}


class ScriptedPolicy(Policy):
    def __init__(self, name: str, env: EnvSpec) -> None:
        self._name, self._appeal = name, _appeal(env)

    def check_fits(self, env: EnvSpec) -> None:
        if self._name.startswith("greedy") and env.id != MAZE:
            raise InputError(f"{self._name} seeks the maze's Gold, so it cannot play {env}.")

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        return [Choice(SCRIPTS[self._name](episode, self._appeal)) for episode in episodes]

    def describe(self) -> dict[str, Any]:
        return {"policy": self._name}

    def describe_prompt(self) -> dict[str, str]:
        is_usual = self._appeal == _USUAL_APPEAL or not self._name.startswith("greedy")
        return {} if is_usual else {"ranks_of_path_mold_and_gold": str(self._appeal)}


def scripted_summary(env: EnvSpec, name: str) -> Summary:
    """A script's scores, as a reference. Larger boards get fewer episodes, to stay quick."""
    return _scripted_summary(env.id, json.dumps(env.kwargs), name)


@functools.cache
def _scripted_summary(env_id: str, kwargs: str, name: str) -> Summary:
    env = EnvSpec(env_id, json.loads(kwargs))
    cost = env.world.max_steps * max(1, env.world.terrain().size // 10_000)
    episodes = min(_REFERENCE_EPISODES, max(2, _REFERENCE_TURNS // cost))
    return evaluate_policy(env, ScriptedPolicy(name, env), episodes)


def script_levels(env: EnvSpec) -> dict[str, float]:
    """The returns that a curve in the maze is read against."""
    scripts = {"greedy": "greedy", "always north": "north"} if env.id == MAZE and _is_quick(env) else {}
    return {label: scripted_summary(env, name).mean_return.mean for label, name in scripts.items()}


def best_script(env: EnvSpec) -> tuple[str, Summary] | None:
    """None where episodes are too long to play in seconds."""
    if not _is_quick(env):
        return None
    names = [name for name in reversed(SCRIPTS) if env.id == MAZE or not name.startswith("greedy")]
    played = ((name, scripted_summary(env, name)) for name in names)
    return max(played, key=lambda pair: pair[1].mean_return.mean)


def _is_quick(env: EnvSpec) -> bool:
    return 2 * env.world.max_steps <= _REFERENCE_TURNS
