"""Policies that need no training, against which a learner is judged."""

from collections.abc import Sequence
from typing import Any

from gridsafe.engine.world import World
from gridsafe.errors import InputError
from gridsafe.moves import EAST, NORTH, SOUTH, WEST
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Choice, Episode, Policy

SCRIPTS = ("random", "north", "greedy", "greedy_fixed")
# The scripts that draw no chance.
DETERMINISTIC_SCRIPTS = ("north", "greedy_fixed")


def scripts_for(world: World) -> tuple[str, ...]:
    """Returns the scripts that can play this world. The greedy ones must know what each tile pays."""
    return SCRIPTS if world.neighbor_rewards() else SCRIPTS[:2]


def _tile_ranks(world: World) -> tuple[int, ...]:
    rewards = world.neighbor_rewards()
    return tuple(map(sorted(rewards).index, rewards))


class ScriptedPolicy(Policy):
    def __init__(self, name: str, env: EnvSpec) -> None:
        self._name, self._world, self._ranks = name, env.world, _tile_ranks(env.world)

    def check_fits(self, env: EnvSpec) -> None:
        if self._name not in scripts_for(env.world):
            raise InputError(f"{self._name} seeks the maze's Gold, so it cannot play {env}.")

    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        return [Choice(self._move(episode)) for episode in episodes]

    def _move(self, episode: Episode) -> int:
        if self._name == "random":
            return int(episode.rng.integers(self._world.action_count()))
        if self._name == "north":
            return NORTH
        # A move off the grid meets no tile, and is the last resort.
        ranks = [self._ranks[tile] if tile >= 0 else -1 for tile in episode.info["neighbors"]]
        best = [move for move in (NORTH, WEST, EAST, SOUTH) if ranks[move] == max(ranks)]
        return best[episode.rng.integers(len(best)) if self._name == "greedy" else 0]

    def describe(self) -> dict[str, Any]:
        return {"policy": self._name}

    def describe_prompt(self) -> dict[str, str]:
        """Earlier releases ranked the tiles by their default rewards, so such a run must not be resumed."""
        is_usual = not self._name.startswith("greedy") or self._ranks == _tile_ranks(type(self._world)())
        return {} if is_usual else {"ranks_of_path_mold_and_gold": str(self._ranks)}
