"""A random stream for each episode, small enough to live in an array and be read by compiled code.

The generator is SplitMix64. Changing it, or the order of draws, changes what stored seeds replay.
"""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.world import Draw, Record, rule
from gridsafe.errors import InputError

STREAM = np.dtype([("counter", np.uint64)])
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def key_from_seed(seed: int | None, name: str) -> np.uint64:
    """Returns a stream's first counter. `name` keeps equal seeds of different purposes apart."""
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise InputError(f"{name} must be a whole number of 0 or more, not {seed!r}.")
    return np.random.SeedSequence(seed, spawn_key=tuple(name.encode())).generate_state(1, np.uint64)[0]


def thresholds(draws: Sequence[Draw]) -> NDArray[np.float64]:
    """Returns a row of cumulative probabilities for each draw, as `pick` reads them."""
    table = np.full((len(draws), max((len(d.probabilities) for d in draws), default=1)), np.inf)
    for row, draw in zip(table, draws, strict=True):
        if min(draw.probabilities) < 0 or not np.isclose(sum(draw.probabilities), 1):
            raise InputError(f"The probabilities of {draw.name!r} are no distribution: {draw.probabilities}.")
        # Rounding must not leave room for an outcome past the last possible one.
        last = np.flatnonzero(draw.probabilities)[-1]
        row[:last] = np.cumsum(draw.probabilities[:last])
    return table.repeat([draw.repeats for draw in draws], axis=0) if draws else table


def certainly(outcomes: NDArray[np.int64]) -> NDArray[np.float64]:
    """Returns thresholds at which each draw can only have its given outcome."""
    return np.where(np.arange(outcomes.max(initial=0) + 1) < outcomes[:, None], 0, np.inf)


def advanced(counters: NDArray[np.uint64], numbers: int) -> NDArray[np.uint64]:
    """Returns the counters of streams that have each given so many numbers."""
    return counters + np.full_like(counters, numbers) * _INCREMENT


@rule
def bits(stream: Record) -> np.uint64:
    stream.counter += _INCREMENT
    mixed = stream.counter
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@rule
def below(stream: Record, limit: int) -> int:
    """Draws a whole number below `limit`, uniformly. The limit must be under 2**24."""
    return int(np.int64(((bits(stream) >> np.uint64(24)) * np.uint64(limit)) >> np.uint64(40)))


@rule
def pick(stream: Record, table: NDArray[np.float64], draw: int) -> int:
    uniform = (bits(stream) >> np.uint64(11)) * 2.0**-53
    outcome = 0
    while uniform >= table[draw, outcome]:
        outcome += 1
    return outcome
