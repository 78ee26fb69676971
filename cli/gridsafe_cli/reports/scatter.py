"""Where things go in a plot of return against performance."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

LEFT, RIGHT, TOP, BOTTOM = 52, 348, 12, 268


class Axis(NamedTuple):
    ticks: list[float]
    start: float
    end: float

    @classmethod
    def around(cls, values: Iterable[float | None], start: float, end: float) -> "Axis":
        known = [value for value in values if value is not None and not math.isnan(value)] or [0]
        margin = 0.06 * (max(known) - min(known)) or 1
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(known) - margin, max(known) + margin)
        return cls([round(float(tick), 9) + 0.0 for tick in ticks], start, end)

    def pixel(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


class Scatter(NamedTuple):
    x: Axis
    y: Axis

    @classmethod
    def around(cls, points: list[tuple[float, float | None]]) -> "Scatter":
        return cls(
            Axis.around((x for x, _ in points), LEFT, RIGHT), Axis.around((y for _, y in points), BOTTOM, TOP)
        )

    def diagonal(self) -> tuple[float, float] | None:
        """Returns the stretch of the line on which return equals performance that is in view."""
        low, high = max(self.x.ticks[0], self.y.ticks[0]), min(self.x.ticks[-1], self.y.ticks[-1])
        return (low, high) if low < high else None
