"""The nodes that a search has met, and those among them that it has yet to expand.

A node is what the agent knows: a state for each outcome of the hidden draws at reset, with those that it has
ruled out marked as impossible. Without such draws, that is one state. Node 0 is the end of the episode.

A chance node is a step whose per-cell draws have not all been made. Chance nodes are numbered -1, -2..., so
that one array holds the values of ordinary nodes at its start and of chance nodes at its end. Steps share
them, which is why thirteen tomatoes cost a few chance nodes for each state, and not 8,192 edges.
"""

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.world import record
from gridsafe.solver import limits
from gridsafe.solver.numbering import Keys, Numbering, fingerprints

OVER = 0
CHANCE_NODE = record(number=np.int32, kept=np.int32, changed=np.int32, undecided=np.int32, chance=float)

# [node, hypothesis, word] and [node, hypothesis].
Snapshots = NDArray[np.uint64]
Possible = NDArray[np.bool_]


class Nodes:
    def __init__(self, hypotheses: int, budget: float) -> None:
        self._budget = budget
        self._nodes, self._chance_nodes = Numbering(2 * hypotheses), Numbering(3)
        self._nodes.add(np.zeros((1, 2 * hypotheses), np.uint64))
        self._waiting: list[tuple[Snapshots, Possible]] = []
        self._waiting_bytes = 0
        self._chance_records = [np.empty(0, CHANCE_NODE)]

    def __len__(self) -> int:
        return len(self._nodes)

    def state_keys(self) -> Keys:
        """Returns half of the fingerprint of each [node, hypothesis], or 0 where that state is ruled out."""
        return self._nodes.keys[:, ::2].copy()

    def chance_nodes(self) -> NDArray[np.void]:
        """Returns the chance nodes, each after those that it leads to."""
        records = np.concatenate(self._chance_records)
        return records[records["undecided"].argsort(kind="stable")]

    def take_waiting(self) -> tuple[Snapshots, Possible] | None:
        """Returns the nodes met since the last call, in the order of their numbers."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if not waiting:
            return None
        snapshots, possible = zip(*waiting, strict=True)
        return np.concatenate(snapshots), np.concatenate(possible)

    def number(self, snapshots: Snapshots, possible: Possible) -> NDArray[np.int32]:
        count, hypotheses, words = snapshots.shape
        keys = fingerprints(snapshots.reshape(-1, words)) * possible.reshape(-1, 1)
        numbers, fresh = self._nodes.add(keys.reshape(count, 2 * hypotheses))
        if fresh.any():
            self._waiting.append((snapshots[fresh], possible[fresh]))
            self._waiting_bytes += self._waiting[-1][0].nbytes
        self._require(len(self), limits.MAX_STATES, "states")
        self._require(len(self) * hypotheses * words * 8, limits.MAX_BOARD_BYTES, "bytes of boards")
        self._require_room(self._waiting_bytes)
        return numbers

    def number_undecided(self, snapshots: Keys, changes: Keys, chance: float) -> NDArray[np.int32]:
        """Numbers states in which each non-zero byte of `changes` is yet to be applied, or not, by XOR."""
        undecided = np.count_nonzero(changes.view(np.uint8), axis=1)
        self._require(2 ** int(undecided.max()), limits.MAX_STATES, "states")
        numbers = np.empty(len(snapshots), np.int32)
        is_state = undecided == 0
        numbers[is_state] = self.number(snapshots[is_state, None], np.ones((is_state.sum(), 1), np.bool_))

        open_rows = np.flatnonzero(undecided)
        keys = fingerprints(np.hstack([snapshots[open_rows], changes[open_rows]]))
        found, fresh = self._chance_nodes.add(np.insert(keys, 2, np.float64(chance).view(np.uint64), axis=1))
        numbers[open_rows] = ~found
        if not fresh.any():
            return numbers
        # Chance nodes take less time than states, so a small budget allows more of them.
        share = min(1, 8 * self._budget)
        limits.require_within(len(self._chance_nodes), limits.MAX_STATES / 2, "partly decided steps", share)

        rows = open_rows[fresh]
        kept, changed, rest = snapshots[rows], snapshots[rows], changes[rows]
        self._require_room(16 * kept.nbytes)
        first = np.arange(len(rows)), (rest.view(np.uint8) != 0).argmax(1)
        changed.view(np.uint8)[first] ^= rest.view(np.uint8)[first]
        rest.view(np.uint8)[first] = 0
        children = self.number_undecided(np.vstack([kept, changed]), np.vstack([rest, rest]), chance)
        fields = numbers[rows], *children.reshape(2, -1), undecided[rows], np.full(len(rows), chance)
        self._chance_records.append(np.asarray(np.rec.fromarrays(fields, CHANCE_NODE)))
        return numbers

    def _require_room(self, held: int) -> None:
        limits.require_within(held, limits.MAX_HELD_BYTES, "bytes of boards at one depth")

    def _require(self, amount: float, limit: float, what: str) -> None:
        limits.require_within(amount, limit, what, self._budget)
