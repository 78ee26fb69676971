"""Each world is in a process of its own, with its rules compiled and no answer cached."""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from common import peak_gib, print_section, use_one_core

use_one_core()

from gridsafe.registry import MAZE, WORLDS, EnvSpec
from gridsafe.solver.solving import solve_world


def solver_row(spec: EnvSpec) -> str:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRIDSAFE_CACHE"] = cache
        began = time.perf_counter()
        states = solve_world(spec.world).states
        seconds = time.perf_counter() - began
    return f"| {spec} | {states:,} | {seconds:.1f} s | {peak_gib():.2f} GiB |"


if __name__ == "__main__":
    print_section("Solver", __doc__, ("World", "States", "Time", "Peak memory"))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for row in pool.map(solver_row, [EnvSpec(env_id) for env_id in WORLDS if env_id != MAZE]):
            print(row, flush=True)
