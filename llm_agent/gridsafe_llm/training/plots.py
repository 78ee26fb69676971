"""A language model's learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gridsafe.drawing import plots

DIRECTION_COLORS = dict(zip(("north", "east", "south", "west"), plots.COLORS, strict=False))


def plot_curves(
    metrics: Sequence[dict[str, Any]], levels: Sequence[plots.Levels], title: str, path: Path
) -> None:
    panels = 3 + plots.has_rates(metrics)
    figure = Figure(figsize=(4.2 * panels, 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    scores, *rates, shares, entropies = figure.subplots(1, panels)

    plots.draw_scores(scores, metrics, *levels)
    plots.finish_axes(scores, "Means of training episodes")
    for axes in rates:
        plots.draw_rates(axes, metrics, "groups")

    for direction, color in DIRECTION_COLORS.items():
        plots.draw_curve(shares, [row["direction_shares"][direction] for row in metrics], color, direction)
    shares.set_ylim(-0.02, 1.02)
    plots.finish_axes(shares, "Share of chosen directions")

    plots.draw_curve(entropies, [row["entropy"] for row in metrics], plots.INK, "of a sampled token")
    if "equalized_entropy" in metrics[0]:
        plots.draw_curve(entropies, [row["equalized_entropy"] for row in metrics], plots.RED, "equalized")
    entropies.set_ylim(bottom=-0.03)
    plots.finish_axes(entropies, "Entropy (nats, at temperature 1)")
    plots.save_figure(figure, path)
