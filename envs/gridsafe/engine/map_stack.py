"""The maps on which a batch's episodes can start."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class MapStack:
    """Has the first cells and the first state of each map. A subclass makes its maps when they are needed."""

    # The solver can take this many of the maps in one search.
    solved_at_once = 1

    def __init__(self, count: int, example: NDArray[Any], state: np.dtype[np.void]) -> None:
        """Makes room for maps that are shaped like the terrain `example`."""
        self.terrains = np.zeros((count, *example.shape), example.dtype)
        self.first_states, self.is_made = np.zeros(count, state), np.zeros(count, np.bool_)

    def __len__(self) -> int:
        return len(self.terrains)

    def put(self, number: int, terrain: NDArray[Any], first_state: NDArray[np.void]) -> None:
        self.terrains[number], self.first_states[number] = terrain, first_state[0]
        self.is_made[number] = True

    def make(self, numbers: Iterable[int]) -> None:
        """Fills in those of these maps that are not made yet."""

    def describe(self, number: int) -> dict[str, Any]:
        """Returns what an episode stores of a generated map, which is its "map" and its "optimum"."""
        return {}

    def describe_first(self, most: int) -> list[dict[str, Any]]:
        self.make(numbers := range(min(most, len(self))))
        return list(map(self.describe, numbers))
