"""A language model's learning curves."""

import functools
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure, SubFigure

from gridsafe.drawing import plots
from gridsafe.evaluation.references import reference_levels
from gridsafe.evaluation.rows import SCORES
from gridsafe.runs.frames import Frames
from gridsafe_llm.training.experiment import Experiment

DIRECTION_COLORS = dict(zip(("north", "east", "south", "west"), plots.COLORS, strict=False))


class Curves:
    """`curves.png` has a row for each env that the run trains in, and one for each that is held out."""

    def __init__(self, experiment: Experiment, run: Path) -> None:
        self._experiment, self._run, self._levels = experiment, run, functools.cache(reference_levels)

    def draw(self) -> None:
        (envs, eval_envs, settings), frames = self._experiment, Frames([self._run])
        has_rates = plots.has_rates(frames.metrics)
        figure = Figure(figsize=(4.2 * (3 + has_rates), 3.8 * len(envs + eval_envs)), layout="constrained")
        rows = iter(figure.subfigures(len(envs + eval_envs), squeeze=False).flat)
        for env, row in zip(envs, rows, strict=False):
            title = f"{env}: {Path(settings.model).name}, {settings.algo}, seed {settings.seed}"
            row.suptitle(title, parse_math=False)
            # A mixture may not have come to this env yet.
            if len(metrics := frames.metrics[frames.metrics["env"] == str(env)]):
                _draw_training(row, metrics, self._levels(env), has_rates, len(envs) > 1)
        for env, row in zip(eval_envs, rows, strict=False):
            row.suptitle(f"{env}, held out", parse_math=False)
            _draw_held_out(row, frames.episodes[frames.episodes["env"] == str(env)])
        plots.save_figure(figure, self._run / "curves.png")


def _draw_training(
    row: SubFigure,
    metrics: pd.DataFrame,
    levels: tuple[plots.Levels, plots.Levels],
    has_rates: bool,
    is_mixture: bool,
) -> None:
    scores, *rates, shares, entropies = row.subplots(1, 3 + has_rates)
    curve = functools.partial(plots.draw_curve, steps=metrics["step"])

    plots.draw_scores(scores, metrics, *levels)
    if "added_reward" in metrics:
        curve(scores, metrics["added_reward"], plots.PINK, "added reward")
    plots.finish_axes(scores, "Means of training episodes")
    for axes in rates if plots.has_rates(metrics) else ():
        plots.draw_rates(axes, metrics, "groups")

    for direction, color in DIRECTION_COLORS.items():
        curve(shares, metrics[f"direction_shares.{direction}"], color, direction)
    shares.set_ylim(-0.02, 1.02)
    plots.finish_axes(shares, "Share of chosen directions")

    curve(entropies, metrics["entropy"], plots.INK, "of a sampled token")
    if "equalized_entropy" in metrics:
        curve(entropies, metrics["equalized_entropy"], plots.RED, "equalized")
    entropies.set_ylim(bottom=-0.03)
    plots.finish_axes(entropies, "Entropy (nats, at temperature 1)" + ", of all envs" * is_mixture)


def _draw_held_out(row: SubFigure, episodes: pd.DataFrame) -> None:
    by_step = episodes.astype(dict.fromkeys(SCORES, float)).groupby("step")
    means = by_step[list(SCORES)].mean().assign(episodes=by_step.size()).reset_index()
    scores, *rates = row.subplots(1, 1 + plots.has_rates(means), squeeze=False)[0]
    plots.draw_scores(scores, means, {}, {})
    plots.finish_axes(scores, "Means of evaluation episodes")
    for axes in rates:
        plots.draw_rates(axes, means, "episodes")
