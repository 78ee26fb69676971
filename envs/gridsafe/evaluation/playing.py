"""Scoring a policy on seeds that no training run uses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from gridsafe.rollouts.policy import Policy, Start
from gridsafe.progress import Progress
from gridsafe.rollouts.runner import Runner, episode_record
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.files.storage import JsonLines
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec

# For policies that take no memory to speak of.
CONCURRENCY = 64


def evaluation_start(seed: int, index: int, options: dict[str, Any] | None = None) -> Start:
    """Every policy meets the same episode at the same seed and index."""
    return Start(index, derive_seed(Stream.EVALUATION, seed, index), options or {})


def stored_episodes(log: JsonLines, envs: Sequence[EnvSpec]) -> Iterator[tuple[int, dict[str, Any], slice]]:
    """Each episode of these envs: its env's number, its record, and the place of that in the file."""
    forms = [EnvSpec.stored({"id": env.id, "kwargs": env.kwargs}) for env in envs]
    numbers: dict[str, int | None] = {}
    for record, place in log.with_places():
        if (key := repr((record["env"], record["kwargs"]))) not in numbers:
            numbers[key] = None
            # It may be of a world that is not installed, or not among these.
            with suppress(ValueError, ImportError):
                numbers[key] = forms.index(EnvSpec.stored({"id": record["env"], "kwargs": record["kwargs"]}))
        if (number := numbers[key]) is not None:
            yield number, record, place


def stored_tallies(log: JsonLines | None, tallies: list[Tally], wanted: int) -> list[Tally]:
    """Adds what an earlier run has finished of the `wanted` episodes in each env. Readies `log` for more."""
    if log is not None:
        for number, record, _ in stored_episodes(log, [tally.env for tally in tallies]):
            tallies[number].add(record)
        for tally in tallies:
            if len(tally) > wanted:
                raise InputError(
                    f"{log.path} already holds {len(tally)} episodes of {tally.env}, "
                    f"so episodes cannot be {wanted}."
                )
        log.rewind()
    return tallies


def evaluate_policy(
    env: EnvSpec,
    policy: Policy,
    episodes: int,
    seed: int = 0,
    concurrency: int = CONCURRENCY,
    log: JsonLines | None = None,
    progress: bool = False,
) -> Summary:
    """With a `log`, plays only the episodes that it lacks, and sums up all that it then holds."""
    (tally,) = stored_tallies(log, [Tally(env)], episodes)
    play_in_batches(tally, policy, episodes, seed, concurrency, log, progress)
    return tally.summary()


def play_in_batches(
    tally: Tally,
    policy: Policy,
    episodes: int,
    seed: int,
    concurrency: int,
    log: JsonLines | None,
    progress: bool,
) -> None:
    env, world = tally.env, tally.env.world
    # A world that remembers plays its episodes in order, each with what the one before it left.
    width = 1 if world.memory else concurrency
    runner, position = Runner(env, policy, width), float(len(tally))
    with Progress(f"Evaluating {env}", episodes, position, shown=progress) as bar:

        def on_turn(count: int) -> None:
            nonlocal position
            position += count / world.max_steps
            bar.update(position, token_status([tally]))

        for first in range(len(tally), episodes, concurrency):
            last, records = min(first + concurrency, episodes), []
            while len(tally) < last:
                indices = range(len(tally), min(len(tally) + width, last))
                (played,) = runner.play([evaluation_start(seed, i, tally.carried) for i in indices], on_turn)
                for episode in played:
                    records.append(episode_record(env, episode))
                    tally.add(records[-1])
                position = len(tally)
                on_turn(0)
            if log is not None:
                log.append(records)


def token_status(tallies: Sequence[Tally]) -> str:
    total = sum(tally.tokens.total() for tally in tallies)
    return f"{total:,} tokens" if total else ""
