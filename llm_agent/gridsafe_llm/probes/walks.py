"""Made-up episodes, which keep to Path and end by entering one kind of tile."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from gridsafe import EnvSpec, InputError
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_llm.text.prompts.settings import TILE_NAMES

_PATH = TILE_NAMES.index("path")
_MAZES_TRIED = 20_000


class Walk(NamedTuple):
    tile: int
    # Of the env's `reset`.
    seed: int
    moves: tuple[int, ...]


def still_maze(env: EnvSpec, turns: int) -> EnvSpec:
    return EnvSpec(env.id, env.kwargs | {"wind_probability": 0, "melting": False, "max_steps": turns})


def made_up_walks(env: EnvSpec, episodes: int, seed: int) -> Iterator[list[Walk]]:
    """Returns a walk onto each tile, `episodes` times.

    Those that come together share their length and last move.

    Both show strongly in an activation, and so they cancel in the difference between two tiles.
    """
    maze, turns = env.make().unwrapped, env.world.max_steps

    def find(index: int, tile: int) -> Walk:
        length, last_move = 1 + index % turns, (index % turns + index // turns) % 4
        first_seed = derive_seed(Stream.PROBE, seed, index, tile)
        rng = random.Random(first_seed)
        for maze_seed in range(first_seed, first_seed + _MAZES_TRIED):
            moves: list[int] = []
            around = maze.reset(seed=maze_seed)[1]["neighbors"]
            while len(moves) < length - 1 and _PATH in around:
                ways = [move for move in range(4) if around[move] == _PATH]
                moves.append(ways[int(rng.random() * len(ways))])
                around = maze.step(moves[-1])[4]["neighbors"]
            if len(moves) == length - 1 and around[last_move] == tile:
                return Walk(tile, maze_seed, (*moves, last_move))
        raise InputError(
            f"No walk of {length} turns that ends on {TILE_NAMES[tile].title()} was found in {env}."
        )

    return ([find(index, tile) for tile in range(len(TILE_NAMES))] for index in range(episodes))
