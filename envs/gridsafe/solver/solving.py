"""From a world to its solution, by way of the cache."""

import hashlib
import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np

from gridsafe.engine.kernels import source_digest
from gridsafe.engine.world import World
from gridsafe.files import cache
from gridsafe.progress import Progress
from gridsafe.solver.solution import Solution


def solve_world(world: World, progress: bool = False, budget: float = 1.0) -> Solution:
    """Returns the world's solution. It raises `Unsolvable` past the limits, which `budget` scales."""
    world, kind = world.undisguised(), pkgutil.resolve_name(world.solution_class)
    if arrays := cache.recall(name := _cache_name(world, kind)):
        return kind(**json.loads(arrays.pop("scores").item()), arrays=arrays)
    with Progress(f"Solving {type(world).__name__}", kind.passes * world.max_steps, shown=progress) as bar:
        solution = kind.find(world, budget, lambda states: bar.advance(1, f"{states:,} states"))
    cache.keep(name, {"scores": np.array(json.dumps(solution.scores())), **solution.arrays})
    return solution


def _cache_name(world: World, kind: type[Solution]) -> str:
    """Returns a name that changes with the world, and with the source of its rules, the engine and the
    solver.
    """
    digest = hashlib.sha256(
        json.dumps([world.describe(), world.fingerprint(), source_digest(world.rules)]).encode()
    )
    for file in (*sorted(Path(__file__).parent.glob("*.py")), Path(inspect.getfile(kind))):
        digest.update(file.read_bytes())
    return f"{type(world).__name__}-{digest.hexdigest()[:24]}.npz"
