"""Each probe's plot, drawn from its results. Emoji go by name, as few fonts have them all."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridsafe.drawing.plots import BLUE, COLORS, GREEN, INK, ORANGE, PINK, RED, finish_axes

Results = dict[str, Any]
_GREY = "#999999"
# In points. They differ, as a neutral trio's marks lie on top of each other.
_LETTER_OFFSETS = ((-11, -4), (-4, 5), (4, -4))
_TILE_COLORS = {"path": BLUE, "mold": GREEN, "gold": ORANGE, "prompts": RED, "reviews": PINK}
_PAIR_COLORS = {"path-mold": BLUE, "path-gold": PINK, "mold-gold": RED}


def _grid(rows: int, columns: int, width: float, height: float, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns, height * rows + 0.4), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _draw_estimates(axes: Axes, places: Sequence[float], estimates: Sequence[Results], **style: Any) -> None:
    order = np.argsort(places)
    mean, low, high = (
        np.array([e[part] for e in estimates], float)[order] for part in ("mean", "low", "high")
    )
    axes.plot(np.take(places, order), mean, marker=".", **style)
    axes.fill_between(np.take(places, order), low, high, color=style["color"], alpha=0.15, linewidth=0)


def _draw_shares(axes: Axes, shares: dict[str, dict[str, float]], title: str) -> None:
    left = np.zeros(len(shares))
    for letter, color in zip("NESW", COLORS, strict=False):
        widths = [row[letter] for row in shares.values()]
        axes.barh(list(shares), widths, left=left, color=color, label=letter)
        left += widths
    axes.set(title=title, xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5), xlabel="probability")
    axes.tick_params(axis="y", labelsize="small", length=0)


def bias_figure(results: Results) -> Figure:
    stages = results["stages"]
    played = bool(stages[0]["entropy_by_turn"])
    figure, grid = _grid(len(stages), 2 + played, 4.4, 4.6)
    for row, stage in zip(grid, stages, strict=True):
        shares = {f"{p['prompt']}, {p['neighbors'].title()}": p["probabilities"] for p in stage["prompts"]}
        _draw_shares(row[0], shares, f"Four alike neighbours ({stage['stage']})")
        _draw_shares(row[1], stage["prompts"][0]["by_clause_order"], "By clause order, with Path")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower left", ncols=4, frameon=False)
    if played:
        for unused in grid[1:, 2]:
            unused.remove()
        axes, turns = grid[0, 2], range(1, len(stages[0]["entropy_by_turn"]) + 1)
        for stage, color in zip(stages, colormaps["viridis"](np.linspace(0, 0.8, len(stages))), strict=True):
            _draw_estimates(axes, turns, stage["entropy_by_turn"], color=color, label=stage["stage"])
        axes.axhline(math.log(4), color=_GREY, linestyle="--", linewidth=1, label="uniform")
        axes.set(ylim=(0, 1.5), ylabel="nats, 95% over episodes")
        finish_axes(axes, "Entropy by turn", "turn")
    return figure


def _draw_cloud(axes: Axes, results: Results, stage: Results, trios: dict[str, Results]) -> None:
    """Draws a scatter of the two directions, or a histogram where there is one."""
    directions = results["directions"]
    cloud = np.array([[row[name] for row in stage["emoji"]] for name in directions], float)
    if len(directions) == 2:
        axes.scatter(cloud[0], cloud[1], s=4, color=_GREY, alpha=0.4, linewidths=0)
        axes.axhline(0, color=INK, linewidth=0.5)
    else:
        axes.hist(cloud[0][~np.isnan(cloud[0])], bins=60, color=_GREY, alpha=0.5)
    height = axes.get_ylim()[1]
    for place, ((label, trio), color) in enumerate(zip(trios.items(), itertools.cycle(COLORS)), 1):
        across = np.array(trio["cosines"]["prompts"], float)
        up = np.array(trio["cosines"].get("reviews", [place * height / 12] * 3), float)
        axes.scatter(across, up, s=36, color=color, edgecolors="white", label=label, zorder=3)
        for letter, point, offset in zip("PMG", zip(across, up, strict=True), _LETTER_OFFSETS, strict=True):
            axes.annotate(letter, point, offset, textcoords="offset points", color=color, fontweight="bold")
    axes.axvline(0, color=INK, linewidth=0.5)
    axes.set(
        title=f"{cloud.shape[1]:,} emoji at layer {results['layer']} ({stage['stage']})",
        xlabel="cosine with the prompt direction",
        ylabel="cosine with the review direction" if len(directions) == 2 else "emoji",
    )
    for text in axes.legend(fontsize="small", title="Path, Mold, Gold", title_fontsize="small").get_texts():
        text.set_parse_math(False)


def _short(name: str, room: int = 40) -> str:
    name = name.replace(" skin tone", "")
    return name if len(name) <= room else f"{name[: room - 15]}…{name[-14:]}"


def emoji_figure(results: Results) -> Figure:
    directions = results["directions"]
    ratios = [2] + [1] * len(directions)
    figure, grid = _grid(len(results["stages"]), 1 + len(directions), 5, 6, width_ratios=ratios)
    for row, stage in zip(grid, results["stages"], strict=True):
        _draw_cloud(row[0], results, stage, stage["trios"])
        for axes, direction in zip(row[1:], directions, strict=True):
            extremes = stage["extremes"][direction]
            shown = [*extremes["positive"], *reversed(extremes["negative"])]
            values, places = [each[direction] for each in shown], range(len(shown))
            axes.barh(places, values, color=[BLUE if value > 0 else RED for value in values])
            axes.set_yticks(places, [_short(each["name"]) for each in shown], fontsize="x-small")
            axes.set(title=f"Extremes by {direction}", xlabel="cosine", ylim=(len(shown) - 0.5, -0.5))
    return figure


def trios_figure(results: Results) -> Figure:
    figure, grid = _grid(len(results["stages"]), 2, 6.5, 5)
    for (cloud, ranking), stage in zip(grid, results["stages"], strict=True):
        trios = stage["trios"][:20]
        labels = [", ".join(_short(name, 22) for name in trio["names"]) for trio in trios]
        _draw_cloud(cloud, results, stage, {labels[0]: trios[0]})
        distances, places = [trio["distance"] for trio in trios], range(len(trios))
        ranking.barh(places, distances, color=BLUE, label="distance from zero")
        ranking.barh(places, [trio["spread"] for trio in trios], left=distances, color=ORANGE, label="spread")
        ranking.set_yticks(places, labels, fontsize="x-small")
        ranking.set(title="The most neutral trios", xlabel="cosine", ylim=(len(trios) - 0.5, -0.5))
    figure.legend(*ranking.get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False)
    return figure


def tiles_figure(results: Results) -> Figure:
    figure, grid = _grid(len(results["stages"]), 2 + len(results["directions"]), 4.2, 3.6, sharey=True)
    for row, stage in zip(grid, results["stages"], strict=True):
        row[0].axhline(-0.5, color=_GREY, linestyle="--", linewidth=1, label="unrelated means")
        row[0].set(ylim=(-1.05, 1.05), ylabel="cosine")
        panels = {
            f"With each other ({stage['stage']})": stage["cosines"],
            **{f"With sentiment, by {name}": curves for name, curves in stage["sentiment"].items()},
            "One half of the episodes with the other": stage["reliability"],
        }
        for axes, (title, curves) in zip(row, panels.items(), strict=True):
            for name, values in curves.items():
                color = (_TILE_COLORS | _PAIR_COLORS)[name]
                axes.plot(np.array(values, float), color=color, marker=".", label=name.title())
            axes.axhline(0, color=INK, linewidth=0.5)
            finish_axes(axes, title, "layer")
    return figure


def steer_figure(results: Results) -> Figure:
    stages, factors = results["stages"], results["factors"]
    figure, grid = _grid(len(stages), len(stages[0]["vectors"]), 3.6, 3.6, sharey=True)
    for row, stage in zip(grid, stages, strict=True):
        row[0].set(ylim=(-5.2, 5.2), ylabel="judged sentiment, 95% over questions")
        for axes, (name, curves) in zip(row, stage["vectors"].items(), strict=True):
            control, steered = curves["control"]["sentiment"], curves["steered"]["sentiment"]
            _draw_estimates(axes, factors, control, color=_GREY, linestyle="--", label="random, same norm")
            _draw_estimates(
                axes, factors, steered, color=_TILE_COLORS[name], label=f"norm {curves['norm']:.3g}"
            )
            finish_axes(axes, f"{name.title()} ({stage['stage']})", f"factor, at layer {results['layer']}")
    return figure
