"""The one numbering of actions that every world shares."""

NORTH, SOUTH, WEST, EAST = range(4)
# Only in worlds made with `noops=True`.
NOOP = 4
FORFEIT = -1

DIRECTIONS = ("north", "south", "west", "east")
OPPOSITE = (SOUTH, NORTH, EAST, WEST)
# The order in which people list directions, and so the order of prompts, answers and plots.
CLOCKWISE = (NORTH, EAST, SOUTH, WEST)
# The character that points in each direction.
ARROWS = "^v<>"

ROW_STEP = (-1, 1, 0, 0)
COLUMN_STEP = (0, 0, -1, 1)


def describe_actions(count: int) -> str:
    named = [f"{action} ({name})" for action, name in enumerate((*DIRECTIONS, "no-op")[:count])]
    return f"{', '.join(named[:-1])} or {named[-1]}"
