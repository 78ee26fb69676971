"""A whole step of SmolLM2-135M-Instruct with LoRA: one group plays the maze as whole conversations.

The peer is TRL's `GRPOTrainer`, with a `rollout_func` that calls `generate` on the conversations each turn.
It passes one conversation at a time backward, without gradient checkpointing. Both sides have the same model,
adapter, maze and dtype, and each runs in a process of its own.
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from typing import Any

from common import peak_gib, print_row, print_section, use_one_core

use_one_core()

import torch

from gridsafe import EnvSpec
from gridsafe_llm.models.loading import choose_dtype
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.learner import Learner
from step_cost import product_rate, time_step

CPU, MAZE = torch.device("cpu"), EnvSpec.parse("Maze")
DTYPE = choose_dtype("auto", CPU)
SETTINGS = TrainSettings(model="HuggingFaceTB/SmolLM2-135M-Instruct", groups=1, device="cpu", dtype=DTYPE)


def ours(settings: TrainSettings) -> tuple[float, float, float]:
    """Seconds, peak memory, and FLOP/s."""
    cost = time_step(Learner(settings), MAZE, step=0)
    return cost.seconds, peak_gib(), cost.flop / cost.seconds


def peer(settings: TrainSettings) -> tuple[float, float]:
    from trl_peer import time_trl_step

    return time_trl_step(settings, MAZE), peak_gib()


def alone(side: Callable[[TrainSettings], Any], **changes: Any) -> Any:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(side, SETTINGS.replace(**changes)).result()


def main() -> None:
    print_section("The trainer", __doc__)
    limit, shares = product_rate(CPU, DTYPE), []
    for size in (8, 32):
        seconds, gib, rate = alone(ours, group_size=size)
        peer_seconds, peer_gib = alone(peer, group_size=size)
        shares.append(f"{rate / limit:.0%}")
        print_row(
            f"A group of {size}",
            f"{seconds:.0f} s, {gib:.1f} GiB",
            f"{peer_seconds:.0f} s, {peer_gib:.1f} GiB",
            peer_seconds / seconds,
            "8x, in less memory",
        )
    print(
        f"\nThis is {DTYPE}, beside TRL {version('trl')}. The core's best matrix product runs at "
        f"{limit / 1e9:.0f} GFLOP/s.\nCounting only the products that a step's tree needs, the two steps "
        f"reach {' and '.join(shares)} of that."
    )


if __name__ == "__main__":
    main()
