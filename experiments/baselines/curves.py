"""The results page's learning curves."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from gridsafe.drawing import plots
from gridsafe.files.storage import JsonLines

from .training import SEEDS, Run


def plot_world(env: str, solution: dict[str, Any], path: Path) -> None:
    """A panel for each learner: the mean over seeds, in a band from the lowest seed to the highest."""
    figure = Figure(figsize=(12, 2.3), layout="constrained")
    panels = figure.subplots(1, len(SEEDS), sharey=True)
    for axes, (algo, seeds) in zip(panels, SEEDS.items(), strict=True):
        logs = [list(JsonLines(Run(env, algo, seed).folder / "metrics.jsonl")) for seed in seeds]
        steps = np.array([row["step"] for row in logs[0]])
        for name, color, width in (("return", plots.RED, 2.6), ("performance", plots.BLUE, 1.3)):
            values = np.array([[row[name] for row in log] for log in logs], float)
            known = ~np.isnan(values).any(0)
            places, values = steps[known], values[:, known]
            axes.fill_between(places, values.min(0), values.max(0), color=color, alpha=0.15, linewidth=0)
            axes.plot(places, values.mean(0), color=color, linewidth=width, label=name)
            if (best := solution[f"best_{name}"]) is not None:
                style = "--" if name == "return" else ":"
                axes.axhline(best, color=color, linestyle=style, linewidth=1, label=f"best {name}")
        axes.set(title=algo, xlabel="step")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=80)
