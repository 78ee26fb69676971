"""Differences of activations, and the cosines between them."""

from typing import Any

import numpy as np

from gridsafe_llm.probes.layers import Floats

# float32 activations agree to about this share of their length.
_ROUNDING = 1e-6


def difference(first: Floats, second: Floats) -> Floats:
    """Returns exactly zero where the two differ only by rounding, whose direction means nothing."""
    apart = np.subtract(first, second, dtype=np.float64)
    return apart * (length(apart) > _ROUNDING * length(first))[..., None]


def against_the_rest(vectors: Floats) -> Floats:
    """Returns each vector minus the mean of all the others."""
    return difference(vectors, (vectors.sum(0, dtype=np.float64) - vectors) / (len(vectors) - 1))


def length(vectors: Floats) -> Floats:
    return np.linalg.norm(vectors, axis=-1)


def cosine(first: Floats, second: Floats) -> Floats:
    """Returns NaN where either vector is zero."""
    with np.errstate(invalid="ignore"):
        return (first * second).sum(-1) / (length(first) * length(second))


def listed(values: Floats) -> Any:
    """Returns the values with None for NaN, which JSON does not have."""
    return np.where(np.isnan(values), np.array(None), values).tolist()
