"""Moving on a board, for rules to call. Beyond the edge is wall."""

from gridsafe.engine.world import Cells, Record, rule
from gridsafe.moves import EAST, NORTH, SOUTH, WEST

WALL, FLOOR, GOAL = b"# G"


@rule
def ahead(row: int, column: int, action: int) -> tuple[int, int]:
    """Returns the cell that an action aims at. A no-op or a forfeit aims at the same cell."""
    # Arithmetic, because a branch on a random action is slow.
    return row + (action == SOUTH) - (action == NORTH), column + (action == EAST) - (action == WEST)


@rule
def is_wall(cells: Cells, row: int, column: int) -> bool:
    inside = 0 <= row < cells.shape[0] and 0 <= column < cells.shape[1]
    return not inside or cells[row, column].tile == WALL


@rule
def walk(state: Record, cells: Cells, action: int) -> Record:
    """Moves the agent unless a wall or the board's edge is in the way, and returns the cell that it is then
    on.

    >>> cells = np.rec.fromarrays([[[ord(" "), ord("G")]]], names="tile")
    >>> state = np.rec.fromarrays([[0], [0]], names="row,column")[0]
    >>> chr(walk(state, cells, action=3).tile), int(state.column)
    ('G', 1)
    """
    row, column = ahead(state.row, state.column, action)
    if not is_wall(cells, row, column):
        state.row, state.column = row, column
    return cells[state.row, state.column]
