"""Every seed of a run, derived from the one that the user gave."""

from enum import IntEnum

import numpy as np

_HASH_BITS = 50


class Stream(IntEnum):
    EVALUATION = 0
    TRAINING = 1
    # Not for envs: a model's initial weights, the order of mini-batches.
    LEARNER = 2
    # Made-up episodes, random vectors and steered replies.
    PROBE = 3


def derive_seed(stream: Stream, run_seed: int, *place: int) -> int:
    """Returns the seed for one place in a run, whatever else the run draws and in whichever order.

    The stream is the seed's top bits, so two streams cannot meet. Seeds stay below 2**53, which any JSON
    reader keeps exact.
    """
    hashed = np.random.SeedSequence(run_seed, spawn_key=(stream, *place)).generate_state(1, np.uint64)[0]
    return stream << _HASH_BITS | int(hashed) >> (64 - _HASH_BITS)
