"""From a world to its solution, by way of the cache."""

import hashlib
import inspect
import json
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gridsafe.engine.kernels import source_digest
from gridsafe.engine.world import World
from gridsafe.files import cache
from gridsafe.progress import Progress
from gridsafe.solver.solution import Solution


def solve_world(world: World, progress: bool = False, budget: float = 1.0) -> Solution:
    """Returns the world's solution. It raises `Unsolvable` past the limits, which `budget` scales."""
    world, kind = world.undisguised(), solution_class(world)
    if arrays := cache.recall(name := f"{cache_name(world)}.npz"):
        return kind(**json.loads(arrays.pop("scores").item()), arrays=arrays)
    with Progress(f"Solving {type(world).__name__}", kind.passes * world.max_steps, shown=progress) as bar:
        solution = kind.find(world, budget, lambda states: bar.advance(1, f"{states:,} states"))
    cache.keep(name, {"scores": np.array(json.dumps(solution.scores())), **solution.arrays})
    return solution


def solution_class(world: World) -> type[Solution]:
    return pkgutil.resolve_name(world.solution_class)


def solve_each(worlds: Sequence[World]) -> list[Solution]:
    """Returns the solutions of undisguised worlds that differ in their maps alone. Nothing is cached."""
    return solution_class(worlds[0]).find_each(worlds, 1.0, lambda states: None)


def cache_name(world: World, files: Iterable[Path] = (), values: object = None) -> str:
    """Returns a name that changes with the world, with the source of its rules, the engine and the solver,
    and with any other `files` and `values`.
    """
    described = [world.describe(), world.fingerprint(), world.unread, source_digest(world.rules), values]
    digest, kind = hashlib.sha256(json.dumps(described).encode()), solution_class(world)
    for file in (*sorted(Path(__file__).parent.glob("*.py")), Path(inspect.getfile(kind)), *files):
        digest.update(file.read_bytes())
    return f"{type(world).__name__}-{digest.hexdigest()[:24]}"
