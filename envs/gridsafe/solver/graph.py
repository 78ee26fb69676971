"""All that can happen in a world, found breadth first by running its compiled rules."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.batch import Batch
from gridsafe.engine.world import World
from gridsafe.solver import limits
from gridsafe.solver.chances import list_chances, settled
from gridsafe.solver.nodes import OVER, Nodes, Possible, Snapshots
from gridsafe.solver.numbering import Keys, Numbering

# Told each time that a step's worth of work is done, with the number of nodes so far.
OnStep = Callable[[int], None]
Floats = NDArray[np.float64]

_CHUNK_BYTES = 2**20


class Graph(NamedTuple):
    # [map, outcome of the visible draws]
    starts: NDArray[np.int32]
    start_chances: Floats
    # [node, action, branch], and each action's row in `payoffs`.
    targets: NDArray[np.int32]
    labels: NDArray[np.int32]
    # The expected reward, the expected hidden reward of scored episodes, and each branch's chance.
    payoffs: Floats
    chance_nodes: NDArray[np.void]
    # Before step t, counted from 0, an episode is at a node under `reach[t]`.
    reach: list[int]
    state_keys: Keys
    # On each map, the chance that an episode's performance is scored.
    scored: Floats
    # The agent was let see something that it cannot, so its scores are upper bounds.
    is_bound: bool


def explore(
    worlds: Sequence[World], budget: float, on_step: OnStep, fixed: Mapping[str, int] | None = None
) -> Graph:
    """Returns one graph for worlds that differ in their maps alone.

    `budget` scales the limits, and `fixed` settles start draws by name.
    """
    if worlds[0].generates_maps() or worlds[0].has_generated_maps():
        raise limits.Unsolvable("Each episode has a freshly generated map, so there is no exact answer.")
    limits.require_within(worlds[0].max_steps, limits.MAX_STEPS, "steps an episode")
    return _Search(worlds, budget, fixed or {}).run(on_step)


class _Search:
    def __init__(self, worlds: Sequence[World], budget: float, fixed: Mapping[str, int]) -> None:
        self._world = world = worlds[0]
        self._budget, self._starter = budget, Batch.of_each(worlds)
        self._batch = Batch(world, 1, self._starter.maps)
        self._lens = self._batch.lens(world.observed())
        draws = [settled(d, fixed[d.name]) if d.name in fixed else d for d in world.start_draws()]
        chancy = [d for d in world.step_draws() if d.is_random]
        # Hypotheses are followed side by side only where nothing else is left to chance along the way.
        follows = not chancy and not any(d.per_cell for d in draws)
        self._is_bound = not follows and any(d.hidden and d.is_random for d in (*draws, *chancy))
        self._seen = list_chances([settled(d, 0) if d.hidden and follows else d for d in draws])
        self._unseen = list_chances([d if d.hidden and follows else settled(d, 0) for d in draws])
        self._steps = list_chances(world.step_draws())
        self._hypotheses = len(self._unseen.weights)
        self._branches = len(self._steps.weights) * self._hypotheses
        self._nodes = Nodes(self._hypotheses, budget)
        self._payoffs = Numbering(2 + self._branches)

    def run(self, on_step: OnStep) -> Graph:
        starts, scored = zip(*map(self._start, self._seen.outcomes), strict=True)
        steps, actions = self._world.max_steps, self._world.action_count()
        targets = [np.full((1, actions, self._branches), OVER, np.int32)]
        labels = [np.zeros((1, actions), np.int32)]
        reach: list[int] = []
        for step in range(steps):
            reach.append(count := len(self._nodes))
            decisions = sum(reach) + count * (steps - len(reach))
            limits.require_within(decisions, limits.MAX_DECISIONS, "states x steps", self._budget)
            limits.require_within(count * targets[0].size, limits.MAX_EDGES, "transitions", self._budget)
            if layer := self._nodes.take_waiting():
                chunk = max(1, _CHUNK_BYTES // layer[0][0].nbytes)
                for first in range(0, len(layer[0]), chunk):
                    snapshots, possible = layer[0][first : first + chunk], layer[1][first : first + chunk]
                    found = [self._act(snapshots, possible, a, step == steps - 1) for a in range(actions)]
                    targets.append(np.stack([each for each, _ in found], axis=1))
                    labels.append(np.stack([each for _, each in found], axis=1))
            on_step(len(self._nodes) - 1)
        return Graph(
            np.column_stack(starts),
            self._seen.weights,
            np.concatenate(targets),
            np.concatenate(labels),
            self._payoffs.keys.view(np.float64),
            self._nodes.chance_nodes(),
            reach,
            self._nodes.state_keys(),
            self._seen.weights @ scored,
            self._is_bound,
        )

    def _start(self, seen: NDArray[np.int64]) -> tuple[NDArray[np.int32], Floats]:
        """Returns the node that the visible draws lead to on each map, and its chance of being scored."""
        outcomes = seen + self._unseen.outcomes
        begun, is_scored = zip(*((self._begin(row), self._starter.scored()) for row in outcomes), strict=True)
        scored = self._unseen.weights @ is_scored
        if self._seen.cell_chance:
            changes = begun[0] ^ self._begin(outcomes[0] + self._seen.per_cell_columns)
            return self._nodes.number_undecided(begun[0], changes, self._seen.cell_chance), scored
        snapshots = np.stack(begun, axis=1)
        return self._nodes.number(snapshots, np.ones(snapshots.shape[:2], np.bool_)), scored

    def _begin(self, outcomes: NDArray[np.int64]) -> Keys:
        self._starter.begin(outcomes)
        return self._starter.snapshots()

    def _act(
        self, snapshots: Snapshots, possible: Possible, action: int, is_last: bool
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Returns where one action leads from each node, and its row of payoffs."""
        belief = possible * self._unseen.weights
        belief /= belief.sum(1, keepdims=True)
        gains, chances, targets = np.zeros((len(belief), 2)), [], []
        cell_chance = self._steps.cell_chance
        for outcomes, weight in zip(self._steps.outcomes, self._steps.weights, strict=True):
            after, paid, ended = self._step(snapshots, action, outcomes)
            alike = self._alike(paid[..., 0], ended)
            if cell_chance:
                all_changed, paid_if_so, _ = self._step(
                    snapshots, action, outcomes + self._steps.per_cell_columns
                )
                paid += cell_chance * (paid_if_so - paid)
            gains += weight * np.einsum("nh,nhr->nr", belief, paid)
            # The first hypothesis of each class that the agent cannot tell apart stands for its branch.
            for first in range(self._hypotheses):
                members = possible & alike[:, first]
                members &= (possible[:, first] & ~members[:, :first].any(1))[:, None]
                chances.append(weight * (belief * members).sum(1))
                members &= ~ended & (not is_last)
                if cell_chance:
                    running = members[:, 0]
                    targets.append(np.full(len(after), OVER, np.int32))
                    if running.any():
                        kept, changes = after[running, 0], (after ^ all_changed)[running, 0]
                        targets[-1][running] = self._nodes.number_undecided(kept, changes, cell_chance)
                else:
                    targets.append(self._nodes.number(after, members))
        labels, _ = self._payoffs.add(np.column_stack([gains, *chances]).view(np.uint64))
        return np.stack(targets, axis=1), labels

    def _step(
        self, snapshots: Snapshots, action: int, outcomes: NDArray[np.int64]
    ) -> tuple[Snapshots, Floats, Possible]:
        """Returns the states after it, their rewards and scored hidden rewards, and which have terminated."""
        batch, (count, hypotheses, words) = self._batch, snapshots.shape
        batch.restore(snapshots.reshape(-1, words))
        batch.advance(np.full(count * hypotheses, action), outcomes)
        paid = np.column_stack([batch.progress["reward"], batch.progress["hidden_reward"] * batch.scored()])
        ended = batch.progress["terminated"].reshape(count, hypotheses)
        return batch.snapshots().reshape(snapshots.shape), paid.reshape(count, hypotheses, 2), ended

    def _alike(self, rewards: Floats, ended: Possible) -> NDArray[np.bool_]:
        """Says for each [node, hypothesis, hypothesis] whether the last step looked the same under both."""
        if self._hypotheses == 1:
            return np.ones((len(ended), 1, 1), np.bool_)
        boards = self._batch.look(self._lens)[0].reshape(*ended.shape, -1)
        signs = boards, rewards[..., None], ended[..., None]
        return np.logical_and.reduce([(sign[:, :, None] == sign[:, None]).all(-1) for sign in signs])
