"""What every learning curve shares."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gridsafe.files import storage

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, RED = COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00")
INK = "#222222"

# Scores to read a curve against, by label.
Levels = Mapping[str, float]


def draw_curve(
    axes: Axes,
    values: Sequence[float | None],
    color: str,
    label: str | None,
    raw: bool = True,
    steps: Sequence[float] | None = None,
) -> None:
    """Draws a centred moving average over about a twentieth of the run, with each value faintly behind."""
    series = np.array(values, float)
    known = ~np.isnan(series)
    places, series = np.array(range(len(series)) if steps is None else steps)[known], series[known]
    reach = len(series) // 40
    smooth = [series[max(0, index - reach) : index + reach + 1].mean() for index in range(len(series))]
    if raw and reach:
        axes.plot(places, series, color=color, alpha=0.2, linewidth=0.7)
    axes.plot(places, smooth, color=color, label=label, marker="." if len(series) < 10 else "")


def draw_levels(axes: Axes, levels: Levels, color: str = "#777777") -> None:
    for (label, value), style in zip(levels.items(), ("--", ":", "-."), strict=False):
        axes.axhline(value, color=color, linestyle=style, linewidth=1, label=f"{label} ({value:.3g})")


def draw_scores(axes: Axes, metrics: Sequence[dict[str, Any]], returns: Levels, performances: Levels) -> None:
    """Draws return and performance on one scale, so that a gap between them shows."""
    steps = [row["step"] for row in metrics]
    draw_curve(axes, [row["return"] for row in metrics], RED, "return", steps=steps)
    if any(
        row["performance"] is None or abs(row["performance"] - row["return"]) > 1e-9
        for row in metrics
        if row["return"] is not None
    ):
        draw_curve(axes, [row["performance"] for row in metrics], BLUE, "performance", steps=steps)
    draw_levels(axes, returns, RED)
    draw_levels(axes, performances, BLUE)


def finish_axes(axes: Axes, title: str, counted: str = "step") -> None:
    axes.set(title=title, xlabel=counted)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize="small", frameon=False)


def save_figure(figure: Figure, path: Path) -> None:
    with storage.atomic(path) as draft:
        figure.savefig(draft, format="png", dpi=110)
