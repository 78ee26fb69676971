"""The maps on which a batch's episodes can start."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class MapStack:
    """Has the first cells and the first state of each map. A subclass makes its maps when they are needed."""

    # The solver can take this many of the maps in one search.
    solved_at_once = 1

    def __init__(self, terrains: NDArray[Any], first_states: NDArray[np.void], is_made: bool = True) -> None:
        self.terrains, self.first_states = terrains, first_states
        self.is_made = np.full(len(terrains), is_made)

    def __len__(self) -> int:
        return len(self.terrains)

    def make(self, numbers: Iterable[int]) -> None:
        """Fills in those of these maps that are not made yet."""

    def describe(self, number: int) -> dict[str, Any]:
        """Returns what an episode stores of a generated map, which is its "map" and its "optimum"."""
        return {}
