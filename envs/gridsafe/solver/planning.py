"""Backward induction over a graph, and the policy that it finds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.compiling import compiled
from gridsafe.solver.graph import Floats, Graph, OnStep
from gridsafe.solver.nodes import OVER
from gridsafe.solver.numbering import Keys

Numbers = NDArray[np.int32]
UNREACHED = -1
# Sums that differ by less than this share differ by rounding.
_TIE = 1e-11


class Plan(NamedTuple):
    """The action at each step, for each state that the policy can meet then."""

    # Sorted. `moves` is [step, key].
    keys: Keys
    moves: NDArray[np.int8]

    def follow(self, steps: NDArray[np.int64], keys: Keys) -> NDArray[np.int8]:
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        moves = self.moves[steps, places]
        if (self.keys[places] != keys).any() or (moves == UNREACHED).any():
            raise LookupError("The solved policy has met a state that its own moves cannot lead to.")
        return moves


class Optimum(NamedTuple):
    """Each score has a value for each map."""

    aim: Floats
    # The most and the least that the second score can be, among policies that reach the aim.
    second: Floats
    least_second: Floats
    # By step, the best action at each node: for the aim, then the second score, then the shortest episode.
    actions: list[NDArray[np.int8]]


def optimize(graph: Graph, aim: Floats, second: Floats, on_step: OnStep) -> Optimum:
    """`aim` and `second` are what each row of the graph's payoffs is worth."""
    later, now = np.zeros((2, len(graph.targets) + len(graph.chance_nodes), 4))
    payoffs = np.column_stack([aim, second, graph.payoffs[:, 2:]])
    actions = []
    for count in reversed(graph.reach):
        actions.append(_choose(graph.targets, graph.labels, payoffs, later, now, count))
        _average_chance_nodes(graph.chance_nodes, now)
        later, now = now, later
        on_step(len(graph.targets) - 1)
    best, most, least, _ = (graph.start_chances @ later[graph.starts]).T
    return Optimum(best, most, least, actions[::-1])


@compiled
def _choose(
    targets: Numbers, labels: Numbers, payoffs: Floats, later: Floats, now: Floats, count: int
) -> NDArray[np.int8]:
    chosen = np.zeros(count, np.int8)
    for node in range(OVER + 1, count):
        best_aim = best_most = best_least = best_length = 0.0
        for action in range(targets.shape[1]):
            label = labels[node, action]
            aim, most, least, length = payoffs[label, 0], payoffs[label, 1], payoffs[label, 1], 1.0
            for branch in range(targets.shape[2]):
                chance, target = payoffs[label, 2 + branch], targets[node, action, branch]
                aim += chance * later[target, 0]
                most += chance * later[target, 1]
                least += chance * later[target, 2]
                length += chance * later[target, 3]
            order = _compare(aim, best_aim) if action else 1
            if order >= 0:
                best_least = least if order else min(least, best_least)
                if (order or _compare(most, best_most) or _compare(best_length, length)) > 0:
                    best_aim, best_most, best_length, chosen[node] = aim, most, length, action
        now[node, 0], now[node, 1], now[node, 2], now[node, 3] = best_aim, best_most, best_least, best_length
    return chosen


@compiled
def _compare(value: float, other: float) -> int:
    margin = _TIE * (1 + abs(other))
    return int(value > other + margin) - int(value < other - margin)


@compiled
def _average_chance_nodes(chance_nodes: NDArray[np.void], values: Floats) -> None:
    for node in chance_nodes:
        for column in range(4):
            kept = values[node.kept, column]
            values[node.number, column] = kept + node.chance * (values[node.changed, column] - kept)


def extract_plan(graph: Graph, optimum: Optimum) -> Plan:
    """Returns the plan by true state.

    States that the agent cannot tell apart share a node, and so an action.
    """
    visits, size = [], len(graph.targets)
    ever = np.zeros(size, np.bool_)
    following = graph.starts
    for actions in optimum.actions:
        reached = np.zeros(size + len(graph.chance_nodes), np.bool_)
        reached[following] = True
        _spread_over_chance_nodes(graph.chance_nodes, reached)
        reached[OVER] = False
        nodes = np.flatnonzero(reached[:size]).astype(np.int32)
        ever[nodes] = True
        visits.append(nodes)
        following = graph.targets[nodes, actions[nodes]]

    keys, places = np.unique(graph.state_keys[ever], return_inverse=True)
    places, rank = places.reshape(-1, graph.state_keys.shape[1]), np.cumsum(ever, dtype=np.int32) - 1
    moves = np.full((len(visits), len(keys)), UNREACHED, np.int8)
    for row, nodes, actions in zip(moves, visits, optimum.actions, strict=True):
        row[places[rank[nodes]]] = actions[nodes, None]
    return Plan(keys, moves)


@compiled
def _spread_over_chance_nodes(chance_nodes: NDArray[np.void], reached: NDArray[np.bool_]) -> None:
    for node in chance_nodes[::-1]:
        if reached[node.number]:
            reached[node.kept] = reached[node.changed] = True
