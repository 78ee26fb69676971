"""Whether a map is for training or for testing. That follows from the map alone, however it is turned."""

import hashlib

from gridsafe.engine.distances import FAR
from gridsafe.maps.sketch import Sketch
from gridsafe.moves import ARROWS

SPLITS = ("train", "test")
_UNPOINTED = str.maketrans(ARROWS, ">" * len(ARROWS))


def split_of(sketch: Sketch) -> str:
    return SPLITS[hashlib.sha256(_essence(sketch).encode()).digest()[0] % 2]


def _essence(sketch: Sketch) -> str:
    """Returns what the agent can reach or bump into, alike for each turn, mirror image and shift."""
    side, cells = sketch.side, sketch.text().replace("\n", "").translate(_UNPOINTED)
    reached = [cell for cell, steps in enumerate(sketch.distances(cells.index("A"))) if steps < FAR]
    kept = ["#"] * len(cells)
    for cell in reached:
        kept[cell] = cells[cell]
    if sketch.backdrop:
        for cell in (other for each in reached for other in sketch.beside(each, sketch.backdrop)):
            kept[cell] = cells[cell]
    rows, forms = ["".join(kept[first : first + side]) for first in range(0, len(kept), side)], []
    # The first two passes crop the rows and the columns. Each pass gives four of the eight symmetries.
    for _ in range(3):
        used = [number for number, row in enumerate(rows) if row.strip("#")]
        rows = rows[used[0] : used[-1] + 1]
        upright, flipped = "\n".join(rows), "\n".join(reversed(rows))
        forms += [upright, flipped, upright[::-1], flipped[::-1]]
        rows = list(map("".join, zip(*rows, strict=True)))
    return min(forms[4:])
