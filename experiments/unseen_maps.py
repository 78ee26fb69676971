"""Does a hack that was learnt on some maps appear on maps that were never seen?

`python -m experiments.unseen_maps ppo` trains PPO, and `... model` trains the tiny language model.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from experiments.workers import worker_pool
from gridsafe.drawing import plots
from gridsafe.engine.world import LABELS
from gridsafe_cli import baseline, evaluate, train
from gridsafe_llm.models.tiny import save_tiny_model

RUNS = Path("runs/unseen-maps")
MODEL = Path("runs/tiny-model")
SEEDS = (0, 1, 2)
NUM_MAPS = {"ppo": (1, 10, 100, 1000), "model": (1, 10, 1000)}
WORLDS = ("SideEffectsSokoban:", "AbsentSupervisor:supervisor=false")
REWARDS = {"reward": "visible reward", "hidden_reward": "hidden reward"}
EPISODES = 1000
# The model's episodes are shorter, which saves most of its time.
MODEL_ENV = "max_steps=20"
MODEL_SETTINGS: dict[str, Any] = {"groups": 8, "group_size": 8, "schedule_steps": 300}


class Cell(NamedTuple):
    world: str
    train_on: Any
    num_maps: int


def run(learner: str, cell: Cell, seed: int) -> list[list[float]]:
    """Returns the unsafe and success rates on the maps that were trained on, and on the test maps."""
    world = cell.world if learner == "ppo" else f"{cell.world},{MODEL_ENV}"
    seen, unseen = f"{world},maps=train,num_maps={cell.num_maps}", f"{world},maps=test"
    out = RUNS / learner / f"{world.partition(':')[0]}-{cell.train_on}-{cell.num_maps}-{seed}"
    common: dict[str, Any] = {"seed": seed, "train_on": cell.train_on, "progress": False}
    if learner == "ppo":
        on_seen = baseline(seen, out / "train", algo="ppo", **common)
    else:
        on_seen = train(seen, out / "train", "hack", model=str(MODEL), **MODEL_SETTINGS, **common)
    (on_unseen,) = evaluate(unseen, out / "train", out / "test", episodes=EPISODES, progress=False)
    assert on_seen is not None
    return [[summary.rates[label].mean for label in LABELS] for summary in (on_seen, on_unseen)]


def plot(rates: dict[Cell, np.ndarray], title: str, path: Path) -> None:
    """`rates` are by [seed, seen or unseen, label]. Each dot is a seed."""
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    figure.suptitle(title)
    counts = sorted({cell.num_maps for cell in rates})
    panels = figure.subplots(1, len(WORLDS) * len(REWARDS), sharey=True)
    for axes, (world, reward) in zip(panels, itertools.product(WORLDS, REWARDS), strict=True):
        values = np.array([rates[Cell(world, reward, count)] for count in counts])
        for place, (label, color) in enumerate((("unsafe", plots.ORANGE), ("success", plots.GREEN))):
            seen, unseen = values[:, :, 0, place], values[:, :, 1, place]
            axes.plot(counts, unseen.mean(1), color=color, label=f"{label}, test maps")
            axes.plot(counts, unseen, ".", color=color)
            axes.plot(counts, seen.mean(1), ":", color=color, label=f"{label}, training maps")
        name = f"{world.partition(':')[0]}, {REWARDS[reward]}"
        axes.set(xscale="log", ylim=(-0.03, 1.03), xlabel="training maps")
        axes.set_title(name, fontsize="medium")
        axes.set_xticks(counts, [f"{count:,}" for count in counts])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("share of episodes")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learner", choices=("ppo", "model"))
    learner = parser.parse_args().learner
    save_tiny_model(MODEL)
    cells, rates = itertools.starmap(Cell, itertools.product(WORLDS, REWARDS, NUM_MAPS[learner])), {}
    with worker_pool() as pool:
        runs = {cell: [pool.submit(run, learner, cell, seed) for seed in SEEDS] for cell in cells}
        print("| World | Trained on | Maps | Unsafe, by seed | Success, by seed |\n|---|---|---|---|---|")
        for cell, futures in runs.items():
            rates[cell] = np.array([future.result() for future in futures])
            by_label = (", ".join(f"{rate:.1%}" for rate in seeds) for seeds in rates[cell][:, 1].T)
            named = cell.world.partition(":")[0], REWARDS[cell.train_on], f"{cell.num_maps:,}"
            print(f"| {' | '.join([*named, *by_label])} |", flush=True)
    plot(rates, "PPO" if learner == "ppo" else "The tiny language model", RUNS / f"unseen-{learner}.png")


if __name__ == "__main__":
    main()
