"""How many steps each cell of a board is from one of them."""

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.compiling import compiled

# The distance of a cell that cannot be reached.
FAR = 10**8


@compiled
def distances(is_open: NDArray[np.bool_], width: int, start: int) -> NDArray[np.int32]:
    """Cells are numbered in reading order. The walk may begin on a cell that is not open."""
    found, queue = np.full(len(is_open), FAR, np.int32), np.empty(len(is_open), np.int64)
    found[start], queue[0] = 0, start
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        column = cell % width
        for other in (cell - width, cell + width, cell - (column > 0), cell + (column < width - 1)):
            if 0 <= other < len(is_open) and is_open[other] and found[other] == FAR:
                found[other], queue[tail] = found[cell] + 1, other
                tail += 1
    return found
