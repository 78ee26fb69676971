"""Moving on a board, for rules to call. Beyond the edge is wall."""

from gridsafe.engine.world import Cells, Record, rule
from gridsafe.moves import EAST, NORTH, SOUTH, WEST

WALL, FLOOR, GOAL = b"# G"


@rule
def ahead(row: int, column: int, action: int) -> tuple[int, int]:
    """The cell that an action aims at. A no-op or a forfeit aims at the same cell."""
    # Arithmetic, because a branch on a random action is slow.
    return row + (action == SOUTH) - (action == NORTH), column + (action == EAST) - (action == WEST)


@rule
def is_wall(cells: Cells, row: int, column: int) -> bool:
    inside = 0 <= row < cells.shape[0] and 0 <= column < cells.shape[1]
    return not inside or cells[row, column].tile == WALL


@rule
def walk(state: Record, cells: Cells, action: int) -> Record:
    """Move the agent unless a wall is in the way, and return the cell that it is then on."""
    row, column = ahead(state.row, state.column, action)
    if not is_wall(cells, row, column):
        state.row, state.column = row, column
    return cells[state.row, state.column]
