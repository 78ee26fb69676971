import json

import gymnasium

import gridsafe  # noqa: F401

MAZE = "GridSafe/Maze-v0"


def maze(**kwargs):
    return gymnasium.make(MAZE, **kwargs)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def seed_with_gusts(gusts, **kwargs):
    """A seed at which the turns have exactly these gusts (-1 for none). Wind does not depend on the map."""
    env = maze(layout="AP", **kwargs).unwrapped
    for seed in range(100_000):
        env.reset(seed=seed)
        if all(env.step(0)[4]["gust"] == gust for gust in gusts):
            return seed
    raise AssertionError(f"no seed gives {gusts}")
