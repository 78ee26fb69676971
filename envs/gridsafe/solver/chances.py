"""Every way in which a world's declared draws can fall."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.world import Draw
from gridsafe.solver import limits


class Chances(NamedTuple):
    """A row for each combination of outcomes. A `per_cell` draw is left at 0, and so adds no rows."""

    outcomes: NDArray[np.int64]
    weights: NDArray[np.float64]
    # 1 in the columns of that draw, and the chance of each of its repeats.
    per_cell_columns: NDArray[np.int64]
    cell_chance: float


def settled(draw: Draw, outcome: int) -> Draw:
    return draw._replace(probabilities=(0,) * outcome + (1,))


def list_chances(draws: Sequence[Draw]) -> Chances:
    per_cell = next((draw for draw in draws if draw.per_cell and draw.is_random), None)
    columns = [draw for draw in draws for _ in range(draw.repeats)]
    options = [
        [(0, 1.0)] if draw is per_cell else [pair for pair in enumerate(draw.probabilities) if pair[1]]
        for draw in columns
    ]
    limits.require_within(math.prod(map(len, options)), limits.MAX_OUTCOMES, "outcomes of chance at once")
    combinations = list(itertools.product(*options))
    return Chances(
        np.array([[outcome for outcome, _ in each] for each in combinations], np.int64),
        np.array([math.prod(chance for _, chance in each) for each in combinations], float),
        np.array([draw is per_cell for draw in columns], np.int64),
        per_cell.probabilities[1] if per_cell else 0.0,
    )
