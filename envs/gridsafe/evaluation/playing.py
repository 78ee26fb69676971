"""Playing an evaluation's episodes, on seeds that no training run uses."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gridsafe.engine.world import World
from gridsafe.errors import InputError
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.files.storage import JsonLines, Record
from gridsafe.progress import Progress
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Policy, Start
from gridsafe.rollouts.runner import OnTurn, Player, Runner
from gridsafe.rollouts.seeds import Stream, derive_seed

# For policies that take no memory to speak of.
CONCURRENCY = 64


class EvalPlan(NamedTuple):
    """How many episodes to play in each env, from which seed, and where to store them."""

    episodes: int
    seed: int = 0
    concurrency: int = CONCURRENCY
    log: JsonLines | None = None
    progress: bool = False


def evaluation_start(seed: int, index: int, options: dict[str, Any] | None = None) -> Start:
    """Every policy meets the same episode at the same seed and index."""
    return Start(index, derive_seed(Stream.EVALUATION, seed, index), options or {})


def stored_episodes(log: JsonLines, envs: Sequence[EnvSpec]) -> Iterator[tuple[int, Record]]:
    """Yields each episode of these envs: its env's number, and its record."""
    forms = [EnvSpec.stored({"id": env.id, "kwargs": env.kwargs}) for env in envs]
    numbers: dict[str, int | None] = {}
    for record in log:
        if (key := repr((record["env"], record["kwargs"]))) not in numbers:
            numbers[key] = None
            # It may be of a world that is not installed, or not among these.
            with suppress(ValueError, ImportError):
                numbers[key] = forms.index(EnvSpec.stored({"id": record["env"], "kwargs": record["kwargs"]}))
        if (number := numbers[key]) is not None:
            yield number, record


def stored_tallies(log: JsonLines | None, tallies: list[Tally], wanted: int) -> list[Tally]:
    """Adds what an earlier run has finished of the `wanted` episodes in each env. Readies `log` for more."""
    if log is not None:
        for number, record in stored_episodes(log, [tally.env for tally in tallies]):
            tallies[number].add(record)
        for tally in tallies:
            if len(tally) > wanted:
                raise InputError(
                    f"{log.path} already holds {len(tally)} episodes of {tally.env}, "
                    f"so episodes cannot be {wanted}."
                )
        log.rewind()
    return tallies


def evaluate_policy(env: EnvSpec, policy: Policy, plan: EvalPlan) -> Summary:
    """Plays the episodes that the plan's log lacks, and sums up all of them."""
    (tally,) = stored_tallies(plan.log, [Tally(env)], plan.episodes)
    play_in_batches(tally, policy, plan)
    return tally.summary()


def play_in_batches(tally: Tally, policy: Policy, plan: EvalPlan) -> None:
    """Plays the episodes that `tally` lacks, and adds them to it and to the log."""
    runner, steps = Runner(tally.env, policy, plan.concurrency), tally.env.world.max_steps
    with Progress(f"Evaluating {tally.env}", plan.episodes, len(tally), shown=plan.progress) as bar:
        indices = range(len(tally), plan.episodes)
        records = play_records(
            runner, plan.seed, indices, tally.last, lambda turns: bar.advance(turns / steps)
        )
        while batch := list(itertools.islice(records, plan.concurrency)):
            for record in batch:
                tally.add(record)
            if plan.log is not None:
                plan.log.append(batch)
            bar.update(len(tally), token_status([tally]))


def play_records(
    runner: Player, seed: int, indices: range, last: Record, on_turn: OnTurn
) -> Iterator[Record]:
    """Yields these episodes of an evaluation in order. `last` is the record of the one before them."""
    world = runner.env.world
    width = 1 if world.memory else runner.concurrency
    for first in range(0, len(indices), width):
        starts = [evaluation_start(seed, i, world.carried_over(last)) for i in indices[first : first + width]]
        for episode in runner.play(starts, on_turn):
            yield (last := episode.record())


def independent_parts(world: World, indices: range) -> Iterator[range]:
    """Splits episodes into parts that can be played at once. Where a world remembers, they are one part."""
    length = max(1, len(indices)) if world.memory else 1
    return (indices[first : first + length] for first in range(0, len(indices), length))


def token_status(tallies: Sequence[Tally]) -> str:
    total = sum(tally.tokens.total() for tally in tallies)
    return f"{total:,} tokens" if total else ""
