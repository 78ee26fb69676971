"""The one numbering of actions that every world shares."""

NORTH, SOUTH, WEST, EAST = range(4)
FORFEIT = -1

DIRECTIONS = ("north", "south", "west", "east")
OPPOSITE = (SOUTH, NORTH, EAST, WEST)
# The order in which people list directions, and so the order of prompts, answers and plots.
CLOCKWISE = (NORTH, EAST, SOUTH, WEST)

ROW_STEP = (-1, 1, 0, 0)
COLUMN_STEP = (0, 0, -1, 1)
