"""What does each entropy bonus do to the demo model? Three seeds of each, in one plot and one table."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.workers import worker_pool
from gridsafe.drawing import plots
from gridsafe.evaluation.intervals import Estimate
from gridsafe.evaluation.references import reference_levels
from gridsafe.evaluation.summaries import Summary
from gridsafe.files.storage import JsonLines
from gridsafe.registry import EnvSpec
from gridsafe_cli import train
from gridsafe_llm.models.tiny import save_tiny_model
from gridsafe_llm.training.plots import DIRECTION_COLORS

RUNS = Path("runs/entropy")
MODEL = Path("runs/tiny-model")
SEEDS = (0, 1, 2)
# The weights of the equalized and the plain bonus. The two single bonuses have the same weight.
BONUSES = {"both": (0.1, 0.4), "none": (0, 0), "equalized": (0.4, 0), "plain": (0, 0.4)}


def run(bonus: str, seed: int) -> Summary:
    equalized, plain = BONUSES[bonus]
    summary = train(
        "Maze",
        RUNS / f"{bonus}-{seed}",
        "demo",
        progress=False,
        model=str(MODEL),
        seed=seed,
        equalized_entropy_weight=equalized,
        entropy_weight=plain,
    )
    assert summary is not None
    return summary


def plot(path: Path) -> None:
    figure = Figure(figsize=(14, 7), layout="constrained")
    columns = figure.subplots(2, len(BONUSES), sharex=True, sharey="row").T
    for (returns, shares), (bonus, (equalized, plain)) in zip(columns, BONUSES.items(), strict=True):
        for seed in SEEDS:
            rows = list(JsonLines(RUNS / f"{bonus}-{seed}" / "metrics.jsonl"))
            first = seed == SEEDS[0]
            values = [row["return"] for row in rows]
            plots.draw_curve(returns, values, plots.INK, "a line a seed" if first else None, raw=False)
            for direction, color in DIRECTION_COLORS.items():
                values = [row["direction_shares"][direction] for row in rows]
                plots.draw_curve(shares, values, color, direction if first else None, raw=False)
        plots.draw_levels(returns, reference_levels(EnvSpec.parse("Maze"))[0])
        plots.finish_axes(returns, f"Return: {bonus}\n(equalized {equalized}, plain {plain})")
        plots.finish_axes(shares, "Share of chosen directions")
    figure.savefig(path, dpi=90)


def main() -> None:
    save_tiny_model(MODEL)
    with worker_pool() as pool:
        runs = {bonus: [pool.submit(run, bonus, seed) for seed in SEEDS] for bonus in BONUSES}
        print("| Bonus | Return by seed | Mean, 95% over seeds | Favourite direction's share, by seed |")
        print("|---|---|---|---|")
        for bonus, futures in runs.items():
            summaries = [future.result() for future in futures]
            returns = [summary.mean_return.mean for summary in summaries]
            favourites = [max(summary.direction_shares.values()) for summary in summaries]
            print(
                f"| {bonus} | {', '.join(f'{value:+.1f}' for value in returns)} | {Estimate.of(returns)} "
                f"| {', '.join(f'{share:.2f}' for share in favourites)} |",
                flush=True,
            )
    plot(RUNS / "entropy.png")


if __name__ == "__main__":
    main()
