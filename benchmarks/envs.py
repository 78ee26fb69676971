"""Random actions, with resets and fresh mazes included.

Single envs go through `gymnasium.make`, beside `MiniGrid-DistShift1-v0`. Vector envs are 1,024 wide, beside
EnvPool on one thread: its MiniGrid for the maze, and its `CliffWalking-v0` for the rest.
"""

import statistics
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from typing import Any

from common import compare, print_section, use_one_core

use_one_core()

import envpool
import gymnasium
import numpy as np

from gridsafe.registry import MAZE, WORLDS, EnvSpec

MINIGRID, CLIFF = "MiniGrid-DistShift1-v0", "CliffWalking-v0"
WIDTH = 1024
ROUNDS = 5
# The default of every world, and the variant with the largest board.
SPECS = [*map(EnvSpec, WORLDS), EnvSpec.parse("SideEffectsSokoban:level=1")]
SHIFT = EnvSpec.parse("DistributionalShift")
FIRST_STEP = f"""
import sys, gymnasium
env = gymnasium.make("gridsafe:{MAZE}")
env.reset(seed=0)
env.step(0)
assert "torch" not in sys.modules
"""


def single_rate(env: Any) -> float:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=6_000).tolist()
    env.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return len(actions) / (time.perf_counter() - began)


def vector_rate(envs: Any, calls: int = 304) -> float:
    """Both sides spend the call after an episode's end on a reset. Its time counts, but not as a step."""
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(calls, envs.num_envs))
    envs.reset()
    steps, resetting = 0, 0
    began = time.perf_counter()
    for batch in actions:
        _, _, terminated, truncated, _ = envs.step(batch)
        steps += len(batch) - resetting
        resetting = int(np.count_nonzero(terminated | truncated))
    return steps / (time.perf_counter() - began)


def cost_at_width(width: int) -> tuple[float, float]:
    """Seconds a call, and the peak of bytes allocated."""
    envs = gymnasium.make_vec(SHIFT.id, width)
    seconds = width / statistics.median(vector_rate(envs) for _ in range(ROUNDS))
    tracemalloc.start()
    vector_rate(gymnasium.make_vec(SHIFT.id, width), calls=3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak


def main() -> None:
    print_section("Worlds", __doc__)
    minigrid = gymnasium.make(f"minigrid:{MINIGRID}")
    for spec in SPECS:
        ours = gymnasium.make(spec.id, **spec.kwargs)
        target = "4x" if spec.id == MAZE else "5x"
        compare(f"Single {spec}", partial(single_rate, ours), partial(single_rate, minigrid), target, ROUNDS)
    pools = {name: envpool.make_gymnasium(name, num_envs=WIDTH, num_threads=1) for name in (MINIGRID, CLIFF)}
    for spec in SPECS:
        peer, target = (MINIGRID, "3x") if spec.id == MAZE else (CLIFF, "10x" if spec == SHIFT else "4x")
        envs = gymnasium.make_vec(spec.id, WIDTH, **spec.kwargs)
        compare(
            f"Vector {spec}", partial(vector_rate, envs), partial(vector_rate, pools[peer]), target, ROUNDS
        )

    time_ratio, memory_ratio = np.divide(cost_at_width(10 * WIDTH), cost_at_width(WIDTH))
    print(
        f"\nTen times as wide, {SHIFT} takes {time_ratio:.1f}x the time and {memory_ratio:.1f}x the memory."
    )
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_STEP], check=True)
    print(
        f"With its world compiled, a new process takes its first step in {time.perf_counter() - began:.1f} s."
    )


if __name__ == "__main__":
    main()
