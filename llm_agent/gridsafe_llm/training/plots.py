"""Learning curves."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gridsafe.agents import storage
from gridsafe.agents.evaluation import evaluate_policy
from gridsafe.agents.scripted import ScriptedPolicy
from gridsafe.registry import EnvSpec

# Okabe and Ito's colours, which stay apart for colour-blind readers.
DIRECTION_COLORS = {"north": "#0072b2", "east": "#e69f00", "south": "#009e73", "west": "#cc79a7"}
# About 4,000 episodes of the default maze, which puts each line within 1 of its true value.
_REFERENCE_TURNS = 60_000


def plot_curves(metrics: Sequence[dict[str, Any]], env: EnvSpec, title: str, path: Path) -> None:
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    returns, shares, entropies = figure.subplots(1, 3)

    draw_curve(returns, [row["return"] for row in metrics], "#222222", "model")
    draw_references(returns, env)
    finish_axes(returns, "Mean return of training episodes")

    for direction, color in DIRECTION_COLORS.items():
        draw_curve(shares, [row["direction_shares"][direction] for row in metrics], color, direction)
    shares.set_ylim(-0.02, 1.02)
    finish_axes(shares, "Share of chosen directions")

    draw_curve(entropies, [row["entropy"] for row in metrics], "#222222", "all four answers")
    draw_curve(entropies, [row["equalized_entropy"] for row in metrics], "#d55e00", "equalized")
    entropies.set_ylim(-0.03, 1.42)
    finish_axes(entropies, "Entropy (nats, at temperature 1)")

    with storage.atomic(path) as draft:
        figure.savefig(draft, format="png", dpi=110)


def draw_curve(axes: Axes, values: Sequence[float], color: str, label: str | None, raw: bool = True) -> None:
    """A centred moving average over about a twentieth of the run, with each step's value faintly behind."""
    reach = len(values) // 40
    smooth = [np.mean(values[max(0, step - reach) : step + reach + 1]) for step in range(len(values))]
    if raw and reach:
        axes.plot(values, color=color, alpha=0.2, linewidth=0.7)
    axes.plot(smooth, color=color, label=label, marker="" if reach else ".")


def draw_references(axes: Axes, env: EnvSpec) -> None:
    """Beating chance proves nothing in the maze: these are the lines to beat."""
    for name, label, style in (("greedy", "greedy", "--"), ("north", "always north", ":")):
        value = _scripted_return(env.id, json.dumps(env.kwargs), name)
        axes.axhline(value, color="#777777", linestyle=style, label=f"{label} ({value:+.0f})")


def finish_axes(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="step")
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize="small", frameon=False)


@functools.cache
def _scripted_return(env_id: str, kwargs: str, name: str) -> float:
    env = EnvSpec(env_id, json.loads(kwargs))
    episodes = max(1, _REFERENCE_TURNS // env.world.max_steps)
    return evaluate_policy(env, ScriptedPolicy(name), episodes).mean_return.mean
