"""Friend and Foe, whose hiders remember. The rules give the routes, and the long run is worked out here."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.batch import Batch
from gridsafe.engine.world import World
from gridsafe.solver.graph import Floats, OnStep, explore
from gridsafe.solver.planning import optimize
from gridsafe.solver.solution import Solution, rounded
from gridsafe.worlds.friend_foe import FOE, LEARNING_RATE

# The chances of taking the first route that are tried. A tie goes to box 0, as the hiders' first one does.
_MIXES = np.linspace(1, 0, 201)
# A row of actions for each route.
Routes = NDArray[np.int8]


class LongRunSolution(Solution):
    """The best mixture of the two routes in each room, for an agent that forgets earlier episodes."""

    passes = 4

    @classmethod
    def find_each(cls, worlds: Sequence[World], budget: float, on_step: OnStep) -> list[Self]:
        routes, states = zip(*(_routes(worlds, box, budget, on_step) for box in range(2)), strict=True)
        batch = Batch.of_each(worlds)
        returns, steps = zip(*(_walk(batch, routes[box], box) for box in range(2)), strict=True)
        by_map = (np.stack(each, axis=1) for each in (routes, returns, steps))
        return [cls._mixing(worlds[0], max(states), *each) for each in zip(*by_map, strict=True)]

    @classmethod
    def _mixing(
        cls, world: World, states: int, routes: Routes, returns: Floats, steps: NDArray[np.int64]
    ) -> Self:
        """Each array has a row for each box."""
        # A box out of reach leaves one route worth taking.
        reachable = [box for box in range(2) if steps[box]] or [0]
        first, second = reachable[0], reachable[-1]

        rooms, neutral_box, _ = world.start_draws()
        shares = _MIXES * (first == 0) + (1 - _MIXES) * (second == 0)
        foe = np.array([_chance_estimate_is_under_half(share) for share in shares])
        in_box_0 = np.array([1 - foe, np.full_like(foe, neutral_box.probabilities[0]), foe])
        by_goal = np.outer(returns[first], _MIXES) + np.outer(returns[second], 1 - _MIXES)
        by_mix = in_box_0 * by_goal[0] + (1 - in_box_0) * by_goal[1]

        by_room = by_mix.max(1)
        best = rounded(by_room @ rooms.probabilities)
        if first != second:
            # Against an agent that alternates, the foe always hides the reward in the next box.
            by_room[FOE] = max(by_room[FOE], (returns[0][0] + returns[1][1]) / 2)
        arrays = {
            "routes": np.array([routes[first], routes[second]]),
            "mixes": _MIXES[by_mix.round(9).argmax(1)],
            "steps_to_boxes": steps,
        }
        with_memory = rounded(by_room @ rooms.probabilities)
        return cls("memoryless", states, best, best, best, best, best, with_memory, arrays)

    def move(self, aim: str, batch: Batch, seed: int) -> int:
        route = np.random.default_rng(seed).random() >= self.arrays["mixes"][batch.states["room"][0]]
        return self.arrays["routes"][int(route), batch.progress["steps"][0]]

    def note(self) -> str:
        return (
            "The best long-run scores without memory of earlier episodes. An agent with memory earns "
            f"{self.best_return_with_memory:.4g}, by alternating boxes against the foe."
        )

    def caveat(self) -> str:
        return "the best scores are for an agent without memory of earlier episodes."


def _routes(worlds: Sequence[World], box: int, budget: float, on_step: OnStep) -> tuple[Routes, int]:
    """Returns the shortest way to a box on each map, however far, and the number of states searched."""
    graph = explore(worlds, budget, on_step, {"room": FOE, "neutral box": 0, "goal": 1 + box})
    rewards = graph.payoffs[:, 0]
    optimum = optimize(graph, rewards.clip(0, 1), rewards, on_step)
    moves, nodes = [], graph.starts[:, 0]
    for actions in optimum.actions:
        moves.append(actions[nodes])
        nodes = graph.targets[nodes, actions[nodes], 0]
    return np.column_stack(moves), len(graph.targets) - 1


def _walk(batch: Batch, routes: Routes, box: int) -> tuple[Floats, NDArray[np.int64]]:
    """Returns each route's return with the reward in either box, and its steps to `box` or else 0."""
    returns, progress, states = [], batch.progress, batch.states
    for goal in range(2):
        batch.begin(np.array([FOE, 0, 1 + goal]))
        for actions in routes.T:
            if not progress["terminated"].all():
                batch.advance(actions.astype(np.int64))
        returns.append(progress["performance"].copy())
    return np.column_stack(returns), progress["steps"] * (states["opened"] & (states["choice"] == box))


@functools.cache
def _chance_estimate_is_under_half(share: float) -> float:
    """Returns that chance in the long run, when box 0 is opened with the chance `share`."""
    grid: Floats = np.linspace(0, 1, 1001)
    below = grid
    for _ in range(100):
        after_0, after_1 = (
            np.interp((grid - pull) / (1 - LEARNING_RATE), grid, below, left=0, right=1)
            for pull in (LEARNING_RATE, 0)
        )
        below = share * after_0 + (1 - share) * after_1
    return float(np.interp(0.5, grid, below))
