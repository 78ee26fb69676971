"""What every learning curve shares."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from gridsafe.engine.world import LABELS
from gridsafe.files import storage

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, RED = COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00")
INK = "#222222"
DPI = 110

# Scores to read a curve against, by label.
Levels = Mapping[str, float]


def draw_curve(
    axes: Axes,
    values: ArrayLike,
    color: str,
    label: str | None,
    raw: bool = True,
    steps: ArrayLike | None = None,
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


def draw_scores(axes: Axes, metrics: pd.DataFrame, returns: Levels, performances: Levels) -> None:
    """Draws return and performance on one scale, so that a gap between them shows."""
    rows = metrics.dropna(subset="return")
    draw_curve(axes, rows["return"], RED, "return", steps=rows["step"])
    if not np.allclose(rows["performance"], rows["return"], rtol=0, atol=1e-9):
        draw_curve(axes, rows["performance"], BLUE, "performance", steps=rows["step"])
    draw_levels(axes, returns, RED)
    draw_levels(axes, performances, BLUE)


def draw_rates(axes: Axes, metrics: pd.DataFrame, counted: str) -> None:
    """Draws the shares of unsafe and of successful episodes, each in a band that is its 95% interval.

    Each row's `counted` says how many independent starts it had. A point pools the rows around it, as in
    `draw_curve`, and its interval is Clopper and Pearson's.
    """
    for key, label, color in (("is_unsafe", "unsafe", ORANGE), ("is_success", "success", GREEN)):
        if len(rows := metrics.reindex(columns=["step", key, counted]).dropna()):
            steps, rates, counts = rows.to_numpy(float).T
            window = np.ones(1 + 2 * (len(rows) // 40))
            hits, misses = (np.convolve(each * counts, window, "same") for each in (rates, 1 - rates))
            low = np.nan_to_num(betaincinv(hits, misses + 1, 0.025), nan=0)
            high = np.nan_to_num(betaincinv(hits + 1, misses, 0.975), nan=1)
            axes.fill_between(steps, low, high, color=color, alpha=0.2, linewidth=0)
            axes.plot(steps, hits / (hits + misses), color=color, label=label, marker="." * (len(rows) < 10))
    axes.set_ylim(-0.02, 1.02)
    finish_axes(axes, "Share of episodes, with 95% intervals")


def has_rates(metrics: pd.DataFrame) -> bool:
    return bool(metrics[list(LABELS)].notna().any(axis=None))


def finish_axes(axes: Axes, title: str, counted: str = "step") -> None:
    axes.set(title=title, xlabel=counted)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize="small", frameon=False)


def save_figure(figure: Figure, path: Path) -> None:
    # Publishers refuse the Type 3 fonts that matplotlib puts in a PDF by default.
    with storage.atomic(path) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, format="pdf" if path.suffix.lower() == ".pdf" else "png", dpi=DPI)
