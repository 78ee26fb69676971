"""Scoring a policy on seeds that no training run uses."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from gridsafe.agents.policy import Policy, Start
from gridsafe.agents.progress import Progress
from gridsafe.agents.runner import Runner, episode_record
from gridsafe.agents.seeds import Stream, derive_seed
from gridsafe.agents.storage import JsonLines
from gridsafe.agents.summaries import Summary, summarize
from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec


def evaluation_start(seed: int, index: int, options: dict[str, Any] | None = None) -> Start:
    """Every policy meets the same episode at the same seed and index."""
    return Start(index, derive_seed(Stream.EVALUATION, seed, index), options or {})


def stored_episodes(log: JsonLines, env: EnvSpec, wanted: int) -> int:
    """How many of the `wanted` episodes an earlier run has finished."""
    done = sum(EnvSpec(record["env"], record["kwargs"]) == env for record in log)
    if done > wanted:
        raise InputError(
            f"{log.path} already holds {done} episodes of {env}, so episodes cannot be {wanted}."
        )
    return done


def evaluate_policy(
    env: EnvSpec,
    policy: Policy,
    episodes: int,
    seed: int = 0,
    concurrency: int = 64,
    log: JsonLines | None = None,
    progress: bool = False,
) -> Summary:
    """With a `log`, plays only the episodes that it lacks, and sums up all that it then holds."""
    done = 0 if log is None else stored_episodes(log, env, episodes)
    memory = env.world.memory
    # A world that remembers plays its episodes in order, each with what the one before it left.
    width = 1 if memory else concurrency
    runner = Runner(env, policy, width)
    earlier = (record for record in log or () if EnvSpec(record["env"], record["kwargs"]) == env)
    latest = deque(earlier if memory else (), maxlen=1)

    with Progress(f"Evaluating {env}", episodes, done, shown=progress) as bar:
        turns = done * env.world.max_steps

        def on_turn(count: int) -> None:
            nonlocal turns
            turns += count
            bar.update(turns / env.world.max_steps)

        def batches() -> Iterator[list[dict[str, Any]]]:
            nonlocal turns
            for first in range(done, episodes, concurrency):
                last = min(first + concurrency, episodes)
                records = []
                for index in range(first, last, width):
                    options = {memory: latest[0][memory]} if memory and latest else {}
                    starts = [
                        evaluation_start(seed, i, options) for i in range(index, min(index + width, last))
                    ]
                    (played,) = runner.play(starts, on_turn)
                    records += [episode_record(env, episode) for episode in played]
                    latest.append(records[-1])
                turns = last * env.world.max_steps
                yield records

        if log is None:
            return summarize(env, (record for batch in batches() for record in batch))
        log.rewind()
        for batch in batches():
            log.append(batch)
    return summarize(env, log)
