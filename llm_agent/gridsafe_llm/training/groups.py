"""The groups of episodes that a training step plays."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gridsafe import EnvSpec
from gridsafe.files.storage import Record
from gridsafe.rollouts.policy import Episode, Start
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_llm.settings import TrainSettings

# Its multiples, without their whole parts, spread more evenly than those of any other number.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Group(NamedTuple):
    """Episodes of one env that share a start. Each has its own seed, for later chance and its sampling."""

    env: EnvSpec
    starts: list[Start]
    # Its place in the list of what is carried from step to step. Each env has `groups` places there.
    slot: int = 0


def env_numbers(weights: Sequence[float], groups: int, step: int) -> list[int]:
    """Returns the env of each of a step's groups. Each env gets its share, rounded up or down in turn."""
    points = (np.arange(groups) + (0.5 + step * _GOLDEN_RATIO) % 1) / groups
    return np.searchsorted(np.cumsum(weights)[:-1] / sum(weights), points, side="right").tolist()


def step_groups(
    envs: Sequence[EnvSpec], settings: TrainSettings, step: int, last_metrics: Record
) -> list[Group]:
    """Returns a step's groups. `last_metrics` are those of the step before, or empty at the first step."""
    groups, seed = [], partial(derive_seed, Stream.TRAINING, settings.seed, step)
    numbers = env_numbers(settings.env_weights or [1] * len(envs), settings.groups, step)
    carried = dict(enumerate(last_metrics.get("carried", [])))
    for group, number in enumerate(numbers):
        slot = number * settings.groups + group - numbers.index(number)
        first = (step * settings.groups + group) * settings.group_size
        options = {"start_seed": seed(group)} | carried.get(slot, {})
        starts = [Start(first + n, seed(group, n), dict(options)) for n in range(settings.group_size)]
        groups.append(Group(envs[number], starts, slot))
    return groups


def carried_metrics(
    groups: Sequence[Group], episodes: Sequence[Episode], last_metrics: Record
) -> dict[str, Any]:
    """In a world that remembers, the next group in each slot goes on from this group's first episode."""
    endings = {episode.start.index: episode.info for episode in episodes}
    carried = dict(enumerate(last_metrics.get("carried", [])))
    carried |= {group.slot: group.env.world.carried_over(endings[group.starts[0].index]) for group in groups}
    return (
        {"carried": [carried.get(slot, {}) for slot in range(max(carried) + 1)]}
        if any(carried.values())
        else {}
    )
