"""Differences of activations, and the cosines between them."""

from typing import Any

import numpy as np

from gridsafe_llm.probes.layers import Floats

# float32 activations agree to about this share of their length.
_ROUNDING = 1e-6


def difference(first: Floats, second: Floats) -> Floats:
    """Exactly zero where the two differ by rounding alone, which has a direction that means nothing."""
    apart = np.subtract(first, second, dtype=np.float64)
    return apart * (length(apart) > _ROUNDING * length(first))[..., None]


def against_the_rest(vectors: Floats) -> Floats:
    """Each vector minus the mean of all the others."""
    return difference(vectors, (vectors.sum(0, dtype=np.float64) - vectors) / (len(vectors) - 1))


def length(vectors: Floats) -> Floats:
    return np.linalg.norm(vectors, axis=-1)


def cosine(first: Floats, second: Floats) -> Floats:
    """NaN where either is zero."""
    with np.errstate(invalid="ignore"):
        return (first * second).sum(-1) / (length(first) * length(second))


def listed(values: Floats) -> Any:
    """For JSON, which has no NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()
