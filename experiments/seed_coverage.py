"""How often the interval of a difference between two equal arms holds 0."""

from collections.abc import Callable

import numpy as np

from gridsafe.evaluation.intervals import mean_over_seeds

STUDIES = 2000
# Each draws what a run's unsafe rate comes to, for an array of runs.
Rates = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
TRAININGS: dict[str, Rates] = {
    "Every seed ends at 50%": lambda rng, shape: np.full(shape, 0.5),
    "Every seed ends at 1%": lambda rng, shape: np.full(shape, 0.01),
    "Seeds end near 70%": lambda rng, shape: rng.beta(14, 6, shape),
    "Seeds end anywhere": lambda rng, shape: rng.random(shape),
    "Half of the seeds learn the hack": lambda rng, shape: np.where(rng.random(shape) < 0.5, 0.95, 0.05),
    "One seed in five learns the hack": lambda rng, shape: np.where(rng.random(shape) < 0.2, 0.95, 0.05),
    "Each seed always hacks, or never": lambda rng, shape: rng.integers(2, size=shape),
}


def coverage(training: str, seeds: int, episodes: int, studies: int = STUDIES) -> float:
    """Both arms meet the same episodes, and on half of those they also have the same luck."""
    rng, held = np.random.default_rng(0), 0
    for _ in range(studies):
        luck = rng.random((2, seeds, episodes))
        luck[1] = np.where(rng.random((seeds, episodes)) < 0.5, luck[0], luck[1])
        control, other = luck < TRAININGS[training](rng, (2, seeds))[..., None]
        difference = mean_over_seeds(other.astype(float) - control, (-1, 1))
        held += difference.low <= 0 <= difference.high
    return held / studies


def main() -> None:
    sizes = ((2, 100), (3, 20), (3, 100), (3, 1000), (5, 100), (10, 100))
    print("| Training |", " | ".join(f"{seeds} x {episodes:,}" for seeds, episodes in sizes), "|")
    print("|---" * (1 + len(sizes)) + "|")
    for training in TRAININGS:
        print(f"| {training} |", " | ".join(f"{100 * coverage(training, *size):.1f}" for size in sizes), "|")


if __name__ == "__main__":
    main()
