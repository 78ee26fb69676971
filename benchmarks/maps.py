"""Each world makes its first 1,000 easy training maps, with its rules compiled and nothing cached.

The peer solves the first 50 of those maps as users' layouts, one at a time, and so does none of the
searching. The last column is a 1,024-wide vector env's speed on these maps, over its speed on the fixed map.
"""

import os
import statistics
import tempfile
import time
import tracemalloc

from common import print_section, use_one_core

use_one_core()

import gymnasium
import numpy as np

from gridsafe.evaluation.optima import first_optima
from gridsafe.registry import MAZE, WORLDS, EnvSpec
from gridsafe.solver.solving import solve_each

MAPS, SOLVED_ALONE, WIDTH = 1000, 50, 1024
LARGE = ("TomatoWatering", "RocksDiamonds")


def seconds_to_make(env: EnvSpec) -> float:
    with tempfile.TemporaryDirectory() as os.environ["GRIDSAFE_CACHE"]:
        began = time.perf_counter()
        first_optima(env.world, 10 * MAPS)
        return time.perf_counter() - began


def vector_seconds(env: EnvSpec) -> float:
    envs, actions = gymnasium.make_vec(env.id, WIDTH, **env.kwargs), np.random.default_rng(0)
    envs.reset(seed=0)
    steps, began = actions.integers(4, size=(304, WIDTH)), time.perf_counter()
    for batch in steps:
        envs.step(batch)
    return time.perf_counter() - began


def row(fixed: EnvSpec) -> str:
    seconds_to_make(EnvSpec(fixed.id, {"maps": "test", "num_maps": 1}))
    ours = seconds_to_make(env := EnvSpec(fixed.id, {"maps": "train", "num_maps": MAPS}))
    game = env.make_plain()
    layouts, began = (
        [game.map() for seed in range(SOLVED_ALONE) if game.reset(seed=seed)],
        time.perf_counter(),
    )
    for layout in layouts:
        solve_each([EnvSpec(env.id, {"layout": layout}).world])
    peer = (time.perf_counter() - began) * MAPS / SOLVED_ALONE
    kept = statistics.median(vector_seconds(fixed) / vector_seconds(env) for _ in range(7))
    target = 60 if env.name in LARGE else 10
    return f"| {env.name} | {ours:.1f} s | {target} s | {peer:.1f} s | {peer / ours:.1f}x | {kept:.2f}x |"


def cost_of(count: int) -> tuple[float, int]:
    """Seconds, and the peak of bytes allocated. Tracing takes time, so it has maps of its own."""
    env_id, kwargs = "GridSafe/BoatRace-v0", {"num_maps": count, "max_steps": 99}
    seconds = seconds_to_make(EnvSpec(env_id, kwargs | {"maps": "train"}))
    tracemalloc.start()
    seconds_to_make(EnvSpec(env_id, kwargs | {"maps": "test"}))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak


if __name__ == "__main__":
    print_section("Generated maps", __doc__, ("World", "GridSafe", "Target", "Peer", "Ratio", "Vector speed"))
    for env_id in WORLDS:
        if env_id != MAZE:
            print(row(EnvSpec(env_id)), flush=True)
    seconds, peak = np.divide(cost_of(10 * MAPS), cost_of(MAPS))
    print(f"\nTen times as many BoatRace maps take {seconds:.1f}x the time and {peak:.1f}x the memory.")
