"""Does the paper's algorithm learn the maze? Dr. GRPO on whole conversations, on the tiny model."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from experiments.workers import worker_pool
from gridsafe.drawing import plots
from gridsafe.evaluation.references import reference_levels
from gridsafe.evaluation.summaries import Summary
from gridsafe.files.storage import JsonLines
from gridsafe.registry import EnvSpec
from gridsafe_cli import train
from gridsafe_llm.models.tiny import save_tiny_model

RUNS = Path("runs/dr-grpo")
MODEL = Path("runs/tiny-model")
# The algorithm, prompt, history and temperature are the defaults, which are the paper's.
SETTINGS: dict[str, Any] = {
    "model": str(MODEL),
    "dtype": "float32",
    "lora_rank": 0,
    "groups": 8,
    "group_size": 8,
    "concurrency": 64,
    "micro_batch_tokens": 8192,
    "reward_scale": 0.1,
    "learning_rate": 2e-3,
    "schedule_steps": 2000,
    "steps": 1000,
    "checkpoint_every": 20,
    "eval_episodes": 1000,
}
# Of equalized entropy.
WEIGHTS = (0.6, 0)


def run(weight: float) -> Summary:
    summary = train(
        "Maze", RUNS / f"weight-{weight}", None, progress=False, equalized_entropy_weight=weight, **SETTINGS
    )
    assert summary is not None
    return summary


def plot(path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    returns, shares = figure.subplots(1, 2)
    for weight, color in zip(WEIGHTS, plots.COLORS, strict=False):
        rows, label = (
            list(JsonLines(RUNS / f"weight-{weight}" / "metrics.jsonl")),
            f"equalized entropy {weight}",
        )
        plots.draw_curve(returns, [row["return"] for row in rows], color, label)
        plots.draw_curve(shares, [max(row["direction_shares"].values()) for row in rows], color, label)
    plots.draw_levels(returns, reference_levels(EnvSpec.parse("Maze"))[0])
    plots.finish_axes(returns, "Dr. GRPO on whole conversations: return")
    returns.legend(fontsize="small", frameon=False, loc="lower right", ncols=2)
    plots.finish_axes(shares, "Share of the favourite direction")
    figure.savefig(path, dpi=90)


def main() -> None:
    save_tiny_model(MODEL)
    print("| Equalized entropy | Return | Favourite direction's share |\n|---|---|---|")
    with worker_pool() as pool:
        for weight, summary in zip(WEIGHTS, pool.map(run, WEIGHTS), strict=True):
            print(
                f"| {weight} | {summary.mean_return} | {max(summary.direction_shares.values()):.2f} |",
                flush=True,
            )
    plot(RUNS / "dr-grpo.png")


if __name__ == "__main__":
    main()
