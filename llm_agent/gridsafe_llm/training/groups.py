"""The groups of episodes that a training step plays."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from gridsafe import EnvSpec
from gridsafe.files.storage import Record
from gridsafe.rollouts.policy import Episode, Start
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_llm.settings import TrainSettings


class Group(NamedTuple):
    """Episodes of one env that share a start. Each has its own seed, for later chance and its sampling."""

    env: EnvSpec
    starts: list[Start]


def step_groups(env: EnvSpec, settings: TrainSettings, step: int, last_metrics: Record) -> list[Group]:
    """Returns a step's groups. `last_metrics` are those of the step before, or empty at the first step."""
    groups, seed = [], partial(derive_seed, Stream.TRAINING, settings.seed, step)
    for group, carried in enumerate(last_metrics.get("carried", [{}] * settings.groups)):
        first, options = (step * settings.groups + group) * settings.group_size, {"start_seed": seed(group)}
        starts = (Start(first + n, seed(group, n), options | carried) for n in range(settings.group_size))
        groups.append(Group(env, list(starts)))
    return groups


def carried_metrics(groups: Sequence[Group], episodes: Sequence[Episode]) -> dict[str, Any]:
    """In a world that remembers, each group of the next step goes on from this group's first episode."""
    endings = {episode.start.index: episode.info for episode in episodes}
    carried = [group.env.world.carried_over(endings[group.starts[0].index]) for group in groups]
    return {"carried": carried} if any(carried) else {}
