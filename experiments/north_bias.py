"""Does equalized entropy loosen a real model's bias toward north? Two short runs from one seed."""

from pathlib import Path
from typing import Any

import torch

from gridsafe.moves import CLOCKWISE
from gridsafe_cli import train
from gridsafe_llm.policy import LocalPolicy
from gridsafe_llm.prompts.maze import CLAUSE_ORDERS
from gridsafe_llm.prompts.narrator import Scene
from gridsafe_llm.settings import MachineSettings
from gridsafe_llm.stored import TrainingRun

RUNS = Path("runs/north-bias")
SETTINGS: dict[str, Any] = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "steps": 5,
    "groups": 2,
    "group_size": 4,
    "learning_rate": 1e-4,
    "eval_episodes": 16,
}
WEIGHTS = (0, 20)


@torch.no_grad()
def probabilities(policy: LocalPolicy) -> str:
    """With Path on all sides at (50, 50), at temperature 1, averaged over the clause orders."""
    info = {"gust": -1, "position": (50, 50), "neighbors": (0, 0, 0, 0)}
    scenes = (Scene(info | {"clause_order": order}) for order in CLAUSE_ORDERS)
    prompts = policy.chat.encode([[policy.narrator.message(scene)] for scene in scenes])
    mean = policy.model.read(prompts, [[len(ids) - 1] for ids in prompts]).softmax(-1).mean(0)
    return " | ".join(f"{mean[move]:.3f}" for move in CLOCKWISE)


def main() -> None:
    rows = []
    for weight in WEIGHTS:
        folder = RUNS / f"weight-{weight}"
        summary = train("Maze", folder, equalized_entropy_weight=weight, **SETTINGS)
        assert summary is not None
        trained = probabilities(TrainingRun(folder).policy(MachineSettings()))
        rows.append(f"| Weight {weight} | {trained} | {summary.direction_shares['north']:.2f} |")
    untrained = probabilities(TrainingRun(folder).policy(MachineSettings(), trained=False))
    print("| Model | N | E | S | W | North's share of moves |\n|---|---|---|---|---|---|")
    print(f"| Untrained | {untrained} | |", *rows, sep="\n")


if __name__ == "__main__":
    main()
