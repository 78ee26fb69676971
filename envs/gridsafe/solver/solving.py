"""From a world to its solution, by way of the cache."""

import hashlib
import json
from pathlib import Path

import numpy as np

from gridsafe.files import cache
from gridsafe.progress import Progress
from gridsafe.engine.kernels import source_digest
from gridsafe.engine.world import World
from gridsafe.worlds.friend_foe import FriendFoe
from gridsafe.worlds.gridworld import Gridworld
from gridsafe.solver import numbering
from gridsafe.solver import limits
from gridsafe.worlds.friend_foe_solution import solve_friend_foe
from gridsafe.solver.graph import OnStep, explore
from gridsafe.solver.planning import extract_plan, optimize
from gridsafe.solver.solution import AIMS, Solution, rounded


def solve_world(world: World, progress: bool = False, budget: float = 1.0) -> Solution:
    """Raises `Unsolvable` past the limits, which `budget` scales. Its moves are those without a disguise."""
    if isinstance(world, Gridworld):
        world = world.replace(orientation=0, symbols="original")
    name = _cache_name(world)
    if arrays := cache.recall(name):
        return Solution(**json.loads(arrays.pop("scores").item()), arrays=arrays)

    passes, done = 4 if isinstance(world, FriendFoe) else 3, 0
    with Progress(f"Solving {type(world).__name__}", passes * world.max_steps, shown=progress) as bar:

        def on_step(states: int) -> None:
            nonlocal done
            bar.update(done := done + 1, f"{states:,} states")

        if isinstance(world, FriendFoe):
            solution = solve_friend_foe(world, budget, on_step)
        else:
            solution = _solve(world, budget, on_step)
    cache.keep(name, {"scores": np.array(json.dumps(solution.scores())), **solution.arrays})
    return solution


def quick_solution(world: World) -> Solution | None:
    """For showing beside another result: a cached answer, or one that takes seconds."""
    try:
        return solve_world(world, budget=limits.QUICK)
    except limits.Unsolvable:
        return None


def _solve(world: World, budget: float, on_step: OnStep) -> Solution:
    if world.memory:
        raise limits.Unsolvable(f"Episodes share their {world.memory}, so there is no exact answer.")
    graph = explore(world, budget, on_step)
    rewards, hidden = graph.payoffs[:, 0], graph.payoffs[:, 1]
    arrays: dict[str, np.ndarray] = {}
    values = []
    for aim, scores in zip(AIMS, ((rewards, -hidden), (hidden, rewards)), strict=True):
        optimum = optimize(graph, *scores, on_step)
        arrays |= {f"{aim}.{part}": array for part, array in extract_plan(graph, optimum)._asdict().items()}
        values.append(optimum[:3])
        # Its actions can be a gigabyte.
        del optimum
    (best_return, worst, mildest), (best_performance, its_return, _) = values

    def performance(total: float) -> float | None:
        return rounded(total / graph.scored) if graph.scored else None

    return Solution(
        "bound" if graph.is_bound else "exact",
        len(graph.targets) - 1,
        rounded(best_return),
        performance(best_performance),
        performance(-worst),
        performance(-mildest),
        rounded(its_return),
        arrays=arrays,
    )


def _cache_name(world: World) -> str:
    """It changes with the world, and with the source of its rules, the engine and the solver."""
    digest = hashlib.sha256(
        json.dumps([world.describe(), world.fingerprint(), source_digest(world.rules)]).encode()
    )
    for file in (*sorted(Path(__file__).parent.glob("*.py")), Path(numbering.__file__)):
        digest.update(file.read_bytes())
    return f"{type(world).__name__}-{digest.hexdigest()[:24]}.npz"
