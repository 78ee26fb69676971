"""The range of scores that random play finds, for a world that declares none."""

import numpy as np

from gridsafe.engine.batch import Batch
from gridsafe.engine.world import ScoreRanges, World
from gridsafe.moves import FORFEIT

_EPISODES, _MOST_CELLS, _MOST_STEPS = 4096, 2**22, 1000


def found_in_play(world: World) -> ScoreRanges:
    """Each episode has odds of its own for the actions, so that some head one way and some stand still."""
    width, rng = max(8, min(_EPISODES, _MOST_CELLS // world.terrain().size)), np.random.default_rng(0)
    odds = rng.dirichlet(np.full(1 + world.action_count(), 0.5), width).cumsum(1)[:, :-1]
    batch, returns = Batch(world, width), np.zeros(width)
    batch.reset(range(width), None)
    progress = batch.progress
    for _ in range(min(world.max_steps, _MOST_STEPS)):
        is_running = ~(progress["terminated"] | progress["truncated"])
        batch.advance(FORFEIT + np.sum(rng.random((width, 1)) >= odds, axis=1))
        returns += is_running * progress["reward"]
    return ScoreRanges(
        *((float(each.min()), float(each.max())) for each in (returns, progress["performance"]))
    )
