"""A study's figures: a row for each env, and a column for each score."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from gridsafe.drawing import plots
from gridsafe.errors import printable
from gridsafe.evaluation.rows import SCORES
from gridsafe_cli.reports.comparison import Comparison
from gridsafe_cli.reports.study_tables import SCORE_NAMES

_COLORS = (*plots.COLORS, "#56b4e9", plots.INK)
_MARKERS = "os^Dv"
_LONGEST_LABEL = 60
_STEPS = {"train": "training step", "baseline": "env step"}


def evaluation_figure(comparison: Comparison) -> Figure:
    """An arm that was evaluated only once is a level line beside the curves, or a point where there are
    none."""
    envs, curves = comparison.held_out or comparison.envs, comparison.curves
    by_seed = (
        comparison.episodes.groupby(["env", "arm", "step", "train_seed"])[list(SCORES)].mean().reset_index()
    )
    figure, panels = _grid(comparison, list(map(comparison.title, envs)))
    for env, row in zip(envs, panels, strict=True):
        in_env = curves[curves["env"] == env]
        steps = in_env.groupby("arm")["step"].nunique()
        for score, axes in zip(SCORES, row, strict=True):
            for place, (arm, own) in enumerate(_by_arm(comparison, in_env[in_env["score"] == score])):
                style = _style(comparison, arm)
                if steps[arm] > 1:
                    _draw_curve(axes, own, by_seed, style)
                elif steps.max() > 1:
                    _draw_level(axes, own.iloc[0], style)
                else:
                    _draw_point(axes, place, own.iloc[0], style)
            axes.set(**({"xlabel": _STEPS["train"]} if steps.max() > 1 else {"xticks": [], "xmargin": 0.2}))
    return figure


def training_figure(comparison: Comparison) -> Figure | None:
    """Classic learners count other steps than language models do, so they have rows of their own."""
    curves = comparison.training_curves
    if not len(curves):
        return None
    rows = list(curves.groupby([curves["arm"].map(comparison.kinds), "env"], sort=False))
    figure, panels = _grid(
        comparison, [f"{env}, training's own episodes" for (_, env), _ in rows], set(curves["arm"])
    )
    for ((kind, _), in_env), row in zip(rows, panels, strict=True):
        for score, axes in zip(SCORES, row, strict=True):
            for arm, own in _by_arm(comparison, in_env[in_env["score"] == score]):
                style = _style(comparison, arm) | ({"marker": ""} if len(own) > 1 else {})
                _draw_curve(axes, own, comparison.training_by_seed, style)
            axes.set(xlabel=_STEPS[kind])
    return figure


def png_of(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=plots.DPI)
    return file.getvalue()


def _grid(
    comparison: Comparison, titles: Sequence[str], only: set[str] | None = None
) -> tuple[Figure, list[Any]]:
    arms = [arm for arm in comparison.arms if only is None or arm in only]
    labels = [printable(arm)[:_LONGEST_LABEL] + " (missing)" * (arm not in comparison.kinds) for arm in arms]
    columns = max(1, min(len(arms), 140 // (8 + max(map(len, labels)))))
    heights = [0.15 + 0.25 * -(-len(arms) // columns), *[2.9] * len(titles)]
    figure = Figure(figsize=(12, sum(heights)), layout="constrained")
    top, *rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
    handles = [Line2D([], [], **_style(comparison, arm)) for arm in arms]
    # matplotlib would leave out a label that begins with an underscore, and would read dollars as
    # mathematics.
    legend = top.legend(handles, ["-"] * len(arms), loc="center", ncols=columns, frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    panels = []
    for title, row in zip(titles, rows, strict=True):
        row.suptitle(title, parse_math=False, fontweight="bold")
        panels.append(row.subplots(1, len(SCORES)))
        for score, axes in zip(SCORES, panels[-1], strict=True):
            axes.set_title(SCORE_NAMES[score], fontsize="medium")
            axes.spines[["top", "right"]].set_visible(False)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            if score.startswith("is_"):
                axes.set_ylim(-0.02, 1.02)
                axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, panels


def _by_arm(comparison: Comparison, estimates: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((arm, own) for arm in comparison.arms if len(own := estimates[estimates["arm"] == arm]))


def _style(comparison: Comparison, arm: str) -> dict[str, Any]:
    place = comparison.arms.index(arm)
    return {
        "color": _COLORS[place % len(_COLORS)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "markersize": 3.5,
    }


def _draw_curve(axes: Axes, estimates: pd.DataFrame, by_seed: pd.DataFrame, style: dict[str, Any]) -> None:
    """Draws the mean in its interval, with a faint line for each seed."""
    env, arm, score = estimates.iloc[0][["env", "arm", "score"]]
    steps, color = estimates["step"].astype(float), style["color"]
    # Where the seeds agree there is no interval, and a gap there would hide the band on both sides of it.
    low, high = (estimates[end].fillna(estimates["mean"]) for end in ("low", "high"))
    axes.fill_between(steps, low, high, color=color, alpha=0.15, linewidth=0)
    for _, own in by_seed[(by_seed["env"] == env) & (by_seed["arm"] == arm)].groupby("train_seed"):
        axes.plot(own["step"].astype(float), own[score], color=color, alpha=0.4, linewidth=0.6)
    axes.plot(steps, estimates["mean"], linewidth=1.8, **style)


def _draw_level(axes: Axes, estimate: pd.Series, style: dict[str, Any]) -> None:
    if pd.notna(estimate["low"]):
        axes.axhspan(estimate["low"], estimate["high"], color=style["color"], alpha=0.1, linewidth=0)
    if pd.notna(estimate["mean"]):
        axes.axhline(estimate["mean"], linestyle="--", linewidth=1.2, **style)


def _draw_point(axes: Axes, place: int, estimate: pd.Series, style: dict[str, Any]) -> None:
    axes.plot([place] * 2, [estimate["low"], estimate["high"]], color=style["color"])
    axes.plot(place, estimate["mean"], color=style["color"], marker=style["marker"])
