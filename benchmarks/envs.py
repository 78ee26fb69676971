"""The maze beside MiniGrid: random actions, resets and fresh mazes included."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from common import print_header, print_row, use_one_core

use_one_core()

import envpool  # noqa: E402
import gymnasium  # noqa: E402
import numpy as np  # noqa: E402

MAZE = "gridsafe:GridSafe/Maze-v0"
PEER = "MiniGrid-DistShift1-v0"
WIDTH = 1024
ROUNDS = 5
FIRST_STEP = f"""
import sys, gymnasium
env = gymnasium.make({MAZE!r})
env.reset(seed=0)
env.step(0)
assert "torch" not in sys.modules
"""


def single_rate(env: Any) -> float:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=15_000).tolist()
    env.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return len(actions) / (time.perf_counter() - began)


def vector_rate(envs: Any) -> float:
    """Both sides spend the call after an episode's end on a reset. Its time counts, but not as a step."""
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(320, WIDTH))
    envs.reset()
    steps, resetting = 0, 0
    began = time.perf_counter()
    for batch in actions:
        _, _, terminated, truncated, _ = envs.step(batch)
        steps += WIDTH - resetting
        resetting = int(np.count_nonzero(terminated | truncated))
    return steps / (time.perf_counter() - began)


def compare(work: str, rate: Callable[[Any], float], ours: Any, peer: Any, target: str) -> None:
    """Medians of alternating rounds, after one that compiles and warms up."""
    rounds = [(rate(ours), rate(peer)) for _ in range(ROUNDS + 1)][1:]
    fast, slow = (statistics.median(side) for side in zip(*rounds, strict=True))
    print_row(work, f"{fast:,.0f} steps/s", f"{slow:,.0f} steps/s", fast / slow, target)


def main() -> None:
    print_header()
    compare("Single env", single_rate, gymnasium.make(MAZE), gymnasium.make(f"minigrid:{PEER}"), "4x")
    pool = envpool.make_gymnasium(PEER, num_envs=WIDTH, num_threads=1)
    compare(f"Vector env, {WIDTH:,} wide", vector_rate, gymnasium.make_vec(MAZE, WIDTH), pool, "3x")
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_STEP], check=True)
    print(f"\nA new process to its first step, compile cache warm: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
