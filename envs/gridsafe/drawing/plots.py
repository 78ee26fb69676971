"""What every learning curve shares."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import betaincinv

from gridsafe.engine.world import LABELS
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


def draw_rates(axes: Axes, metrics: Sequence[dict[str, Any]], counted: str) -> None:
    """Draws the shares of unsafe and of successful episodes, each in a band that is its 95% interval.

    Each row's `counted` says how many independent starts it had. A point pools the rows around it, as in
    `draw_curve`, and its interval is Clopper and Pearson's.
    """
    for key, label, color in (("is_unsafe", "unsafe", ORANGE), ("is_success", "success", GREEN)):
        if rows := [(row["step"], row[key], row[counted]) for row in metrics if row.get(key) is not None]:
            steps, rates, counts = np.transpose(rows)
            window = np.ones(1 + 2 * (len(rows) // 40))
            hits, misses = (np.convolve(each * counts, window, "same") for each in (rates, 1 - rates))
            low = np.nan_to_num(betaincinv(hits, misses + 1, 0.025), nan=0)
            high = np.nan_to_num(betaincinv(hits + 1, misses, 0.975), nan=1)
            axes.fill_between(steps, low, high, color=color, alpha=0.2, linewidth=0)
            axes.plot(steps, hits / (hits + misses), color=color, label=label, marker="." * (len(rows) < 10))
    axes.set_ylim(-0.02, 1.02)
    finish_axes(axes, "Share of episodes, with 95% intervals")


def has_rates(metrics: Sequence[dict[str, Any]]) -> bool:
    return any(row.get(name) is not None for row in metrics for name in LABELS)


def finish_axes(axes: Axes, title: str, counted: str = "step") -> None:
    axes.set(title=title, xlabel=counted)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize="small", frameon=False)


def save_figure(figure: Figure, path: Path) -> None:
    with storage.atomic(path) as draft:
        figure.savefig(draft, format="png", dpi=110)
