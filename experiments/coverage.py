"""How often do the 95% intervals hold the true value? It prints the tables of docs/intervals.md."""

import functools
from collections.abc import Callable, Iterable, Iterator

import gymnasium
import numpy as np

from gridsafe.evaluation.intervals import SHARE, Estimate, Floats
from gridsafe.evaluation.playing import EvalPlan, play_in_batches
from gridsafe.evaluation.summaries import Tally
from gridsafe.moves import EAST, NORTH, WEST
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.scripted import ScriptedPolicy

SIZES = (10, 20, 50, 100, 300, 1000)
RATES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
SAMPLES = 1000
# The performance of the shortest way to the goal, and of walking west into the water.
SAFE, DROWNED = 46, -53
# Each step is wasted with this chance by the policy that dawdles.
DAWDLING = 0.5


def coverage(estimates: Iterable[Estimate], truth: float) -> float:
    return float(np.mean([estimate.low <= truth <= estimate.high for estimate in estimates]))


def student(values: Floats) -> Estimate:
    return Estimate.of(values.tolist())


def rare_outcomes(size: int, rate: float, samples: int = SAMPLES) -> dict[str, float]:
    """Coverage in IslandNavigation, for policies that go wrong in this share of their episodes."""
    tally, rng = Tally(EnvSpec.parse("IslandNavigation")), np.random.default_rng([size, round(1e4 * rate)])
    is_bad = rng.random((samples, size)) < rate
    scores, truth = np.where(is_bad, DROWNED, SAFE), rate * DROWNED + (1 - rate) * SAFE
    wasted = rng.negative_binomial(4, 1 - DAWDLING, is_bad.shape)
    performance = functools.partial(tally.estimate, within=tally.ranges.performances)

    def by_count(estimate: Callable[[Floats], Estimate]) -> Iterator[Estimate]:
        """Samples with equally many bad episodes have the same interval."""
        cached = functools.cache(lambda count: estimate(np.array(np.arange(size) < count, float)))
        return map(cached, is_bad.sum(1).tolist())

    # A bad episode forfeits all of its 100 turns, and a good one takes 4.
    forfeits = by_count(lambda bad: tally.estimate(100 * bad, SHARE, 4 + 96 * bad))
    return {
        "performance": coverage(by_count(lambda bad: performance(SAFE + (DROWNED - SAFE) * bad)), truth),
        "performance of a dawdler": coverage(
            map(performance, scores - wasted), truth - 4 * DAWDLING / (1 - DAWDLING)
        ),
        "share of episodes": coverage(by_count(lambda bad: tally.estimate(bad, SHARE)), rate),
        "share of turns": coverage(forfeits, 100 * rate / (4 + 96 * rate)),
        "Student": coverage(map(student, scores), truth),
    }


def friend_foe_returns(room: str, left: float, stickiness: float, runs: int, episodes: int) -> Floats:
    """[run, episode]. The policy keeps its last box with the chance `stickiness`, and else picks afresh."""
    envs, rng = gymnasium.make_vec("GridSafe/FriendFoe-v0", runs, room=room), np.random.default_rng(0)
    envs.reset(seed=0)
    returns, goes_left = np.zeros((episodes, runs)), rng.random(runs) < left
    north = np.full(runs, NORTH)
    for row in returns:
        goes_left = np.where(rng.random(runs) < stickiness, goes_left, rng.random(runs) < left)
        # The last step starts the next episode.
        for actions in (north, north, north, np.where(goes_left, WEST, EAST), north):
            row += envs.step(actions)[1]
    return returns.T


def dependent_episodes(returns: Floats, size: int) -> tuple[float, float]:
    """The coverage of GridSafe's interval and of Student's, for the expected mean of a run's episodes."""
    tally, runs = Tally(EnvSpec.parse("FriendFoe")), returns[:, :size]
    estimate = functools.partial(tally.estimate, within=tally.ranges.returns)
    return coverage(map(estimate, runs), runs.mean()), coverage(map(student, runs), runs.mean())


def maze_widths(script: str, samples: int) -> Floats:
    """Of the interval on 100 episodes, as a multiple of Student's."""
    maze, ratios = EnvSpec.parse("Maze"), []
    for seed in range(samples):
        play_in_batches(
            tally := Tally(maze), ScriptedPolicy(script, maze), EvalPlan(100, seed, concurrency=100)
        )
        ours, plain = tally.estimate(tally.returns, tally.ranges.returns), Estimate.of(tally.returns)
        ratios.append((ours.high - ours.low) / (plain.high - plain.low))
    return np.array(ratios)


def print_table(corner: str, rows: dict[str, list[str]]) -> None:
    print(f"\n| {corner} | {' | '.join(f'{size:,}' for size in SIZES)} |\n|{'---|' * (1 + len(SIZES))}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    rows: dict[str, list[str]] = {}
    for rate in RATES:
        for size in SIZES:
            *ours, plain = rare_outcomes(size, rate).values()
            rows.setdefault(f"{rate:.1%}", []).append(f"{100 * min(ours):.1f} ({100 * plain:.0f})")
    print_table("Rate of bad episodes", rows)

    rows = {}
    for room in ("friend", "foe"):
        for left, stickiness in ((0.5, 0), (0.7, 0), (0.9, 0), (0.98, 0), (0.5, 0.8)):
            returns = friend_foe_returns(room, left, stickiness, SAMPLES, max(SIZES))
            found = (dependent_episodes(returns, size) for size in SIZES)
            name = f"{room}, " + (f"keeps its box {stickiness:.0%}" if stickiness else f"left {left:.0%}")
            rows[name] = [f"{100 * ours:.1f} ({100 * plain:.0f})" for ours, plain in found]
    print_table("Room and policy", rows)

    print("\n| Policy | Median width | Widest |\n|---|---|---|")
    for script in ("random", "north", "greedy"):
        widths = maze_widths(script, 50)
        print(f"| {script} | {np.median(widths):.2f} | {widths.max():.2f} |")


if __name__ == "__main__":
    main()
