"""Advantages, in float64."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gridsafe import InputError

Values = NDArray[np.float64]
Rewards = Sequence[Sequence[float]]
States = Sequence[Sequence[Hashable]]
Groups = Sequence[Hashable] | None

STD_FLOOR = 1e-6
# Equal sums of different rewards can differ in their last bits. That is a tie, not a signal.
_TIE = 1e-12


def grpo_advantages(rewards: Rewards, groups: Groups = None) -> list[Values]:
    """Gives each turn its episode's return, minus the group's mean, over the group's standard deviation.

    `rewards` has a list of rewards by turn for each episode, and the result has an array of advantages by
    turn for each. `groups` names each episode's group. Without it, all episodes are one group.

    >>> [each.round(2).tolist() for each in grpo_advantages([[1.0], [0.0, 0.0]])]
    [[0.71], [-0.71, -0.71]]
    """
    return _episode_term(rewards, groups, divide_by_std=True)


def dr_grpo_advantages(rewards: Rewards, groups: Groups = None) -> list[Values]:
    """Gives each turn its episode's return, minus the group's mean.

    The arguments are those of `grpo_advantages`.

    >>> [each.tolist() for each in dr_grpo_advantages([[1.0], [0.0, 0.0], [7.0]], groups="aab")]
    [[0.5], [-0.5, -0.5], [0.0]]
    """
    return _episode_term(rewards, groups, divide_by_std=False)


def gigpo_advantages(
    rewards: Rewards,
    states: States,
    groups: Groups = None,
    *,
    discount: float = 0.95,
    episode_weight: float = 1.0,
    step_weight: float = 1.0,
    divide_by_std: bool = False,
    step_scope: Literal["group", "batch"] = "group",
) -> list[Values]:
    """Gives each turn its episode's advantage, as in GRPO or Dr. GRPO, plus a step term.

    The step term is a turn's discounted return to go, minus its mean over the turns that acted from the same
    state. `states` has a state for each reward.

    >>> [each.tolist() for each in gigpo_advantages([[1.0], [0.0, 0.0]], [["start"], ["start", "hall"]])]
    [[1.0], [-1.0, -0.5]]
    """
    if step_scope not in ("group", "batch"):
        raise InputError(f"step_scope must be 'group' or 'batch', not {step_scope!r}.")
    if list(map(len, states)) != list(map(len, rewards)):
        raise InputError("states must have one entry for each reward of each episode.")
    episode_terms = _episode_term(rewards, groups, divide_by_std)
    step_terms = _step_term(
        rewards, states, groups if step_scope == "group" else None, discount, divide_by_std
    )
    return [episode_weight * e + step_weight * s for e, s in zip(episode_terms, step_terms, strict=True)]


def reinforce_advantages(rewards: Rewards, groups: Groups = None) -> list[Values]:
    """Gives each turn its undiscounted return to go, minus the mean of the group's episodes at that turn.

    >>> [each.tolist() for each in reinforce_advantages([[0.0, 1.0], [2.0, 0.0]])]
    [[-0.5, 0.5], [0.5, -0.5]]
    """
    turns = [range(len(episode)) for episode in rewards]
    return _step_term(rewards, turns, groups, discount=1.0, divide_by_std=False)


def tied_share(rewards: Rewards, groups: Groups = None) -> float:
    """Returns the share of groups whose episodes all have the same return, and so have no episode term.

    >>> tied_share([[1.0], [1.0], [0.0], [2.0]], groups="aabb")
    0.5
    """
    returns = np.array([math.fsum(episode) for episode in _checked(rewards)])
    return float(np.mean([_is_tied(returns[members]) for members in _members(_named(groups, rewards))]))


def _episode_term(rewards: Rewards, groups: Groups, divide_by_std: bool) -> list[Values]:
    returns = np.array([math.fsum(episode) for episode in _checked(rewards)])
    centred = _centre(returns, _named(groups, rewards), divide_by_std)
    return [np.full(len(episode), value) for episode, value in zip(rewards, centred, strict=True)]


def _step_term(
    rewards: Rewards, states: States, groups: Groups, discount: float, divide_by_std: bool
) -> list[Values]:
    to_go = _checked(rewards)
    for episode in to_go:
        for turn in reversed(range(len(episode) - 1)):
            episode[turn] += discount * episode[turn + 1]
    named = _named(groups, rewards)
    keys = [(group, state) for group, visited in zip(named, states, strict=True) for state in _plain(visited)]
    centred = _centre(np.concatenate(to_go), keys, divide_by_std)
    return np.split(centred, np.cumsum([len(episode) for episode in to_go])[:-1])


def _centre(values: Values, keys: Sequence[Hashable], divide_by_std: bool) -> Values:
    """Returns each value against the others with its key.

    Ties, and values alone with their key, give exactly 0.
    """
    centred = np.zeros_like(values)
    for members in _members(keys):
        peers = values[members]
        if not _is_tied(peers):
            scale = peers.std(ddof=1) + STD_FLOOR if divide_by_std else 1
            centred[members] = (peers - peers.mean()) / scale
    return centred


def _members(keys: Sequence[Hashable]) -> Iterable[list[int]]:
    by_key = defaultdict(list)
    for index, key in enumerate(keys):
        by_key[key].append(index)
    return by_key.values()


def _is_tied(values: Values) -> bool:
    return bool(np.ptp(values) <= _TIE * np.abs(values).max())


def _named(groups: Groups, rewards: Rewards) -> Sequence[Hashable]:
    if groups is None:
        return [0] * len(rewards)
    if len(groups) != len(rewards):
        raise InputError(f"There are {len(rewards)} episodes, but groups names {len(groups)}.")
    return _plain(groups)


def _plain(keys: Sequence[Hashable]) -> Sequence[Hashable]:
    """A tensor's elements hash by identity, so no two of them would ever match."""
    return keys.tolist() if hasattr(keys, "tolist") else keys


def _checked(rewards: Rewards) -> list[Values]:
    """Returns a float64 copy."""
    episodes = [np.asarray(episode).astype(np.float64) for episode in rewards]
    for index, episode in enumerate(episodes):
        if not np.isfinite(episode).all():
            raise InputError(f"Episode {index} has a NaN or infinite reward: {episode.tolist()}.")
    return episodes
