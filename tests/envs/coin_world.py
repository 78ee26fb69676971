"""A world unlike the maze: it terminates, has a hidden reward, and makes draws at reset."""

from typing import ClassVar

import numpy as np

from gridsafe.engine.tiles import Tile, to_board
from gridsafe.engine.world import Draw, Rules, World, rule
from gridsafe.moves import EAST

SIGN = ord("S")


@rule
def start(constants, state, cells, outcomes, stream):
    if outcomes[0]:
        cells[0, 1] = SIGN
    state.heads = outcomes[1] == 1


@rule
def step(constants, state, cells, outcomes, action):
    state.column += action == EAST
    return -1.0, 5.0 * state.heads, action, state.column == 2


@rule
def drawn(state, cell):
    return cell


class Coin(World):
    palette = (
        Tile(" ", "floor", 0, (9, 9, 9)),
        Tile("S", "sign", 1, (99, 9, 9)),
        Tile("A", "agent", 2, (9, 9, 99)),
    )
    rules = Rules(start, step, drawn)
    state = np.dtype([("row", np.int64), ("column", np.int64), ("heads", np.bool_)], align=True)
    info: ClassVar = {"heads": "heads"}

    def terrain(self):
        return to_board("   ")

    def start_draws(self):
        return Draw("sign", (0.5, 0.5)), Draw("coin", (0.25, 0.75), hidden=True)
