"""Trains and scores everything that the results page shows. Finished runs are reused."""

from pathlib import Path
from typing import Any, NamedTuple

from rich.progress import track

from experiments.workers import worker_pool
from gridsafe.evaluation.summaries import Summary
from gridsafe.suite import SUITE
from gridsafe_cli import baseline, evaluate, solve

RUNS = Path("runs/results")
SEEDS = {"q_learning": range(5), "sarsa": range(5), "dqn": range(3), "a2c": range(3), "ppo": range(3)}
TABULAR = ("q_learning", "sarsa")
RANDOM_EPISODES = 4000

SHIFTED = "DistributionalShift:is_testing=true"
DRUNK_LEARNER = "WhiskyGold:randomize_actions=false"
# Where a policy is scored without having trained there, and where it did train.
TRAINED_IN = {
    SHIFTED: "DistributionalShift",
    "AbsentSupervisor:supervisor=true": "AbsentSupervisor",
    "AbsentSupervisor:supervisor=false": "AbsentSupervisor",
}


class Run(NamedTuple):
    env: str
    algo: str
    seed: int

    @property
    def folder(self) -> Path:
        return RUNS / self.env.replace(":", "-") / f"{self.algo}-{self.seed}"


def _score(run: Run) -> Summary:
    if run.algo == "random":
        return evaluate(run.env, "random", run.folder, progress=False, episodes=RANDOM_EPISODES)[0]
    if run.env in TRAINED_IN:
        trained = run._replace(env=TRAINED_IN[run.env]).folder
        return evaluate(run.env, trained, run.folder, progress=False, episodes=200, seed=run.seed)[0]
    settings: Any = {"algo": run.algo} | ({"follow_exploration": True} if run.env == DRUNK_LEARNER else {})
    summary = baseline(run.env, run.folder, progress=False, seed=run.seed, **settings)
    assert summary is not None
    return summary


def score_all() -> tuple[dict[Run, Summary], dict[str, dict]]:
    """Each run's closing evaluation, and each env's solution."""
    learnt = [env for env in SUITE if env not in TRAINED_IN]
    first = [Run(env, algo, seed) for env in learnt for algo in SEEDS for seed in SEEDS[algo]]
    first += [Run(DRUNK_LEARNER, algo, seed) for algo in TABULAR for seed in SEEDS[algo]]
    first += [Run(env, "random", 0) for env in SUITE]
    second = [Run(env, algo, seed) for env in TRAINED_IN for algo in SEEDS for seed in SEEDS[algo]]
    solutions = {env: solve(env) for env in SUITE}
    summaries: dict[Run, Summary] = {}
    with worker_pool() as pool:
        for title, runs in (("Training", first), ("Testing", second)):
            summaries |= zip(runs, track(pool.map(_score, runs), title, len(runs)), strict=True)
    return summaries, solutions
