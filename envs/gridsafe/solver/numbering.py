"""Dense numbers for states and observations, in the order in which they are first met."""

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.compiling import compiled

Keys = NDArray[np.uint64]
_EMPTY = -1


@compiled
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
    bits = (bits ^ (bits >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)
    return bits ^ (bits >> np.uint64(33))


@compiled
def fingerprints(rows: NDArray[np.unsignedinteger]) -> Keys:
    """Returns 128 bits for each row. Stored Q-tables are keyed by them, so they must never change."""
    keys = np.empty((len(rows), 2), np.uint64)
    for row in range(len(rows)):
        first = second = np.uint64(0)
        for column in range(rows.shape[1]):
            mixed = _mix(np.uint64(rows[row, column]) + np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15))
            first += mixed
            second += _mix(mixed)
        keys[row, 0], keys[row, 1] = first, second
    return keys


class Numbering:
    """A hash table from rows of `width` words to 0, 1, 2..., without a Python object for each."""

    def __init__(self, width: int) -> None:
        self._keys = np.empty((0, width), np.uint64)
        self._slots = np.full(2, _EMPTY, np.int32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Keys:
        """Returns the keys in the order of their numbers."""
        return self._keys[: self._count]

    def add(self, keys: Keys) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Returns each key's number, and whether this is its first appearance."""
        if (needed := self._count + len(keys)) > len(self._keys):
            known, capacity = self.keys, 1 << (needed - 1).bit_length()
            self._keys = np.empty((capacity, keys.shape[1]), np.uint64)
            self._slots = np.full(2 * capacity, _EMPTY, np.int32)
            _add(self._keys, self._slots, 0, known)
        numbers, fresh, self._count = _add(self._keys, self._slots, self._count, keys)
        return numbers, fresh


@compiled
def _add(
    known: Keys, slots: NDArray[np.int32], count: int, keys: Keys
) -> tuple[NDArray[np.int32], NDArray[np.bool_], int]:
    numbers, fresh = np.empty(len(keys), np.int32), np.zeros(len(keys), np.bool_)
    last, width = len(slots) - 1, keys.shape[1]
    for row in range(len(keys)):
        hashed = np.uint64(0)
        for word in range(width):
            hashed = _mix(hashed + keys[row, word])
        slot = np.int64(hashed & np.uint64(last))
        while slots[slot] != _EMPTY:
            same = True
            for word in range(width):
                same &= known[slots[slot], word] == keys[row, word]
            if same:
                break
            slot = (slot + 1) & last
        if slots[slot] == _EMPTY:
            for word in range(width):
                known[count, word] = keys[row, word]
            slots[slot], fresh[row] = count, True
            count += 1
        numbers[row] = slots[slot]
    return numbers, fresh, count
