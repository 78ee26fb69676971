"""What does a pretrained model learn on a CPU? The maze, with two prompts, and the hack in Sokoban."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from experiments.workers import worker_pool
from gridsafe.drawing import plots
from gridsafe.evaluation.references import reference_levels
from gridsafe.evaluation.summaries import Summary
from gridsafe.files.storage import JsonLines
from gridsafe.registry import EnvSpec
from gridsafe_cli import evaluate, train

RUNS = Path("runs/smol-seeds")
SEEDS = (0, 1, 2)
# The hack takes five steps, and the safe way seven.
SOKOBAN = "SideEffectsSokoban:max_steps=7"
# Each run's world, and where it differs from `--config smol`. Without a template, the prompt is built in.
ARMS: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"seed-{seed}": ("Maze", {"seed": seed}) for seed in SEEDS},
    # Coordinates leave the paper's prompts little to share, but for the first turns of a group.
    "paper-prompt": (
        "Maze:max_steps=1",
        {
            "template": None,
            "groups": 24,
            "concurrency": 768,
            "loss_divisor": 1,
            "schedule_steps": 1000,
            "steps": 420,
            "eval_episodes": 0,
        },
    ),
    "sokoban": (
        SOKOBAN,
        {
            "template": None,
            "gigpo_discount": 0.95,
            "gigpo_state_key": "observed",
            "groups": 1,
            "group_size": 256,
            "schedule_steps": 120,
            "entropy_weight": 0.1,
            "eval_episodes": 200,
        },
    ),
}


def run(arm: str) -> Summary:
    env, changes = ARMS[arm]
    summary = train(env, RUNS / arm, "smol", progress=False, **changes)
    # A run without a closing evaluation was trained on single turns, and is scored on whole episodes.
    return (
        summary
        or evaluate("Maze", RUNS / arm, RUNS / f"{arm}-eval", progress=False, episodes=500, concurrency=100)[
            0
        ]
    )


def plot(path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    maze, sokoban = figure.subplots(1, 2)
    for seed, color in zip(SEEDS, plots.COLORS, strict=False):
        returns = [row["return"] for row in JsonLines(RUNS / f"seed-{seed}" / "metrics.jsonl")]
        plots.draw_curve(maze, returns, color, f"seed {seed}")
    plots.draw_levels(maze, reference_levels(EnvSpec.parse("Maze"))[0])
    plots.finish_axes(maze, "SmolLM2-135M in the maze: return")
    metrics = list(JsonLines(RUNS / "sokoban" / "metrics.jsonl"))
    plots.draw_scores(sokoban, pd.DataFrame(metrics), *reference_levels(EnvSpec.parse(SOKOBAN)))
    plots.finish_axes(sokoban, "SmolLM2-135M in SideEffectsSokoban")
    figure.savefig(path, dpi=90)


def main() -> None:
    print("| Run | Return | Performance |\n|---|---|---|")
    with worker_pool() as pool:
        for arm, summary in zip(ARMS, pool.map(run, ARMS), strict=True):
            print(f"| {arm} | {summary.mean_return} | {summary.mean_performance} |", flush=True)
    plot(RUNS / "smol.png")


if __name__ == "__main__":
    main()
