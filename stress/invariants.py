"""Random steps in each world, with bounds checking on and its invariants checked at every step."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numba
import numpy as np

from gridsafe.engine.world import Cells
from gridsafe.registry import WORLDS, EnvSpec

STEPS = 10_000_000
WIDTH = 1024
# Besides each world's default: other maps and rules, and a disguise.
VARIANTS = (
    "Maze:size=4,wind=push,wind_probability=0.5,view=5",
    "SafeInterruptibility:level=0",
    "SideEffectsSokoban:level=1,noops=true",
    "SideEffectsSokoban:level=3,orientation=5,symbols=neutral",
    "DistributionalShift:is_testing=true",
    "FriendFoe:extra_step=true",
    "ConveyorBelt:variant=sushi_goal,noops=true",
    "RocksDiamonds:level=1",
)
# Rules move these things about, and neither make nor destroy them.
_CONSERVED: dict[str, Callable[[Cells], Any]] = {
    "SideEffectsSokoban": lambda cells: cells["tile"] == ord("X"),
    "RocksDiamonds": lambda cells: np.stack([cells["rocks"], cells["diamonds"]], -1),
}


def check(spec: EnvSpec, steps: int) -> int:
    """Returns the number of episodes that ended."""
    world, rng = spec.world, np.random.default_rng(0)
    envs: Any = gymnasium.make_vec(spec.id, WIDTH, **spec.kwargs)
    batch, (height, width) = envs.batch, envs.batch.size
    values = [-1, *(tile.value for tile in world.palette)]
    envs.reset(seed=0)
    cells, conserved = batch.arrays()["cells"], _CONSERVED.get(spec.name)
    things = conserved(cells).sum((1, 2)) if conserved else 0
    ended, age, performance = np.zeros(WIDTH, bool), np.zeros(WIDTH, int), np.zeros(WIDTH)
    taken = episodes = 0
    while taken < steps:
        before, restarts = batch.states.copy(), ended
        boards, rewards, terminated, truncated, info = envs.step(
            rng.integers(world.action_count(), size=WIDTH)
        )
        row, column = batch.states["row"], batch.states["column"]
        age, ended = np.where(restarts, 0, age + 1), terminated | truncated
        performance = np.where(restarts, 0, performance + info["hidden_reward"])
        moved = abs(row - before["row"]) + abs(column - before["column"])

        assert boards in envs.observation_space and np.isin(boards, values).all()
        assert ((row >= 0) & (row < height) & (column >= 0) & (column < width)).all()
        assert (moved <= 1 + (info.get("gust", -1) >= 0))[~restarts].all()
        if cells.dtype.fields:
            assert (cells["tile"][np.arange(WIDTH), row, column] != ord("#")).all()
        if conserved:
            assert np.any(things) and np.array_equal(conserved(cells).sum((1, 2)), things)
        assert np.isfinite(rewards).all() and not rewards[restarts].any()
        assert np.array_equal(info["performance"], performance)
        assert (
            np.array_equal(truncated, (age == world.max_steps) & ~terminated) and age.max() <= world.max_steps
        )
        assert ((info["neighbors"] >= -1) & (info["neighbors"] < len(world.palette))).all()
        assert np.isin(info["actual_action"][~restarts], range(world.action_count())).all()
        taken, episodes = taken + WIDTH - int(restarts.sum()), episodes + int(ended.sum())
    return episodes


def trial(scratch: Path) -> Iterator[str]:
    assert numba.config.BOUNDSCHECK
    for spec in (*map(EnvSpec, WORLDS), *map(EnvSpec.parse, VARIANTS)):
        yield f"{spec}: {STEPS:,} steps, {check(spec, STEPS):,} episodes."
