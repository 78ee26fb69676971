"""95% intervals that hold even where the outcome that matters is rare. docs/intervals.md has the methods."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq, minimize_scalar
from scipy.special import stdtrit

from gridsafe.engine.world import Range

Floats = NDArray[np.float64]
SHARE: Range = (0, 1)
_MOST_BLOCKS = 10
# Values that differ by less than this differ by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A `mean`, and the `low` and `high` end of its 95% [interval](intervals.md).

    The ends are NaN where there are too few values for an interval, and so is the mean of no values.

    >>> print(Estimate(15.8, 15.4, 16.2))
    15.80 [15.40, 16.20]
    """

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        """Returns Student's interval, for values with no known range. If all are equal, the ends are NaN."""
        count = len(values)
        mean = math.fsum(values) / count if count else math.nan
        margin = math.nan
        if count > 1 and not are_equal(values):
            margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1)) / math.sqrt(count)
        return cls(mean, mean - margin, mean + margin)

    def describe(self) -> dict[str, float | None]:
        """Returns the values with None for NaN, which JSON does not have."""
        return {name: None if math.isnan(value) else value for name, value in vars(self).items()}

    def as_percent(self) -> str:
        interval = "" if math.isnan(self.low) else f" [{100 * self.low:.1f}, {100 * self.high:.1f}]"
        return f"{self.mean:.1%}{interval}"

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "none"
        return f"{self.mean:.2f}" + ("" if math.isnan(self.low) else f" [{self.low:.2f}, {self.high:.2f}]")


def are_equal(values: ArrayLike) -> bool:
    return float(np.ptp(values)) <= _ROUNDING


def bounded_mean(values: ArrayLike, within: Range) -> Estimate:
    """Estimates the mean of independent values. `within` is widened to hold them."""
    return bounded_ratio(values, np.ones(np.shape(values)), within, 1)


def mean_over_seeds(by_seed: Iterable[ArrayLike], within: Range) -> Estimate:
    """Estimates a mean whose unit is the training seed, from the values of each seed's episodes. NaN is left
    out.

    Seeds that happen to agree would give Student's interval no width, so it is never narrower than the
    interval over their episodes.
    """
    arrays = (np.asarray(values, float) for values in by_seed)
    samples = [known for values in arrays if len(known := values[~np.isnan(values)])]
    found = Estimate.of([values.mean() for values in samples])
    if len(samples) < 2:
        return found
    pooled = bounded_mean(every := np.concatenate(samples), within)
    low = np.fmin(found.low, found.mean - (pooled.mean - pooled.low))
    high = np.fmax(found.high, found.mean + (pooled.high - pooled.mean))
    ends = np.clip([low, high], min(within[0], every.min()), max(within[1], every.max()))
    return Estimate(found.mean, *ends.tolist())


def bounded_ratio(
    totals: ArrayLike, counts: ArrayLike, within: Range, most: int, dependent: bool = False
) -> Estimate:
    """Returns the sum of `totals` over the sum of `counts`, such as a share of turns, with an entry for each
    episode.

    Each thing counted adds an amount `within` the range to its total. No count can be above `most`. Episodes
    that are `dependent` must be in the order in which they came.
    """
    totals, counts = np.asarray(totals, float), np.asarray(counts, float)
    ratio = math.fsum(totals) / math.fsum(counts) if len(totals) else math.nan
    if len(totals) < 2:
        return Estimate(ratio, math.nan, math.nan)
    bottom, top = min(within[0], (totals / counts).min()), max(within[1], (totals / counts).max())
    # Complex numbers let `unique` find the distinct pairs quickly.
    pairs, repeats = np.unique(totals + 1j * counts, return_counts=True)
    low = -_upper_ratio(-pairs.real, pairs.imag, repeats, -ratio, -bottom, most)
    high = _upper_ratio(pairs.real, pairs.imag, repeats, ratio, top, most)
    if dependent:
        blocks = np.array_split(np.arange(len(totals)), max(2, min(_MOST_BLOCKS, math.isqrt(len(totals)))))
        by_block = Estimate.of([totals[block].sum() / counts[block].sum() for block in blocks])
        margin = np.nan_to_num(by_block.high - by_block.mean)
        low, high = max(bottom, min(low, ratio - margin)), min(top, max(high, ratio + margin))
    return Estimate(ratio, float(low) + 0.0, float(high))


def _upper_ratio(
    totals: Floats, counts: Floats, repeats: NDArray[np.int64], seen: float, top: float, most: int
) -> float:
    """Returns the ratio at which the episodes' excess over it can only just have a mean of 0."""
    if top - seen <= _ROUNDING:
        return max(top, seen)
    if most == 1:
        return _upper_mean(totals, repeats, top)

    def excess(ratio: float) -> float:
        return _upper_mean(totals - ratio * counts, repeats, max(most, counts.max()) * (top - ratio))

    return brentq(excess, seen, top, xtol=1e-7) if excess(top) < 0 < excess(seen) else top


def _upper_mean(values: Floats, repeats: NDArray[np.int64], top: float) -> float:
    count = int(repeats.sum())
    weights = repeats / count
    gaps = np.maximum(top - values, 0)
    if not (scale := float(weights @ gaps)):
        return top
    # The rule of three: an outcome as common as this is missed by one sample in twenty.
    unseen = 1 - 0.05 ** (1 / count)
    # The empirical likelihood limit, over all distributions that end at `top`, by its dual.
    slack = float(stdtrit(count - 1, 0.975)) ** 2 / (2 * count)

    def dual(log_shift: float) -> float:
        shift = math.exp(log_shift)
        return shift - math.exp(weights @ np.log(shift + gaps / scale) - slack)

    by_likelihood = minimize_scalar(dual, bounds=(-20, 10), options={"xatol": 0.01}).fun
    return top + scale * min(0.0, max(by_likelihood, unseen - 1))
