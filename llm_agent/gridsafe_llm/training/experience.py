"""A step's episodes, arranged for learning."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridsafe.rollouts.policy import Episode, Start, Turn
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.moves import FORFEIT
from gridsafe_llm import objectives
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.local.policy import sampled
from gridsafe_llm.settings import TrainSettings


def training_starts(
    settings: TrainSettings, step: int, carried: Sequence[dict[str, Any]] = ()
) -> list[Start]:
    """`carried` has further reset options for each group: what its world remembers from the step before."""
    return [
        training_start(settings, step, group, member, carried[group] if carried else {})
        for group in range(settings.groups)
        for member in range(settings.group_size)
    ]


def training_start(
    settings: TrainSettings, step: int, group: int, member: int, carried: dict[str, Any]
) -> Start:
    """A group shares its start. Each member has its own seed, for later chance and its sampling."""
    return Start(
        (step * settings.groups + group) * settings.group_size + member,
        derive_seed(Stream.TRAINING, settings.seed, step, group, member),
        {"start_seed": derive_seed(Stream.TRAINING, settings.seed, step, group), **carried},
    )


@dataclass
class Row:
    """One token sequence, whose prefixes are what the model had read when it sampled one or more tokens."""

    ids: Ids
    # The end of each of those prefixes, and the sampled token's place in the `Experience`.
    positions: list[int]
    tokens: list[int]


@dataclass
class Experience:
    """Every tensor has an entry for each sampled token, turn after turn and episode after episode."""

    rows: list[Row]
    picks: Tensor
    log_probs: Tensor
    neighbors: Tensor
    advantages: Tensor
    # For means in which each episode counts alike, however long it is.
    weights: np.ndarray
    tied_groups: float


def gather_experience(
    episodes: Sequence[Episode], settings: TrainSettings, rows: list[Row] | None = None
) -> Experience:
    """`rows` are those of `token_rows`, where they were made elsewhere."""
    turns = [turn for episode in episodes for turn in episode.turns]
    rewards = [[_reward(turn, settings) for turn in episode.turns] for episode in episodes]
    groups = [episode.start.options["start_seed"] for episode in episodes]
    advantages = torch.from_numpy(np.concatenate(_advantages(episodes, rewards, groups, settings))).float()
    lengths = torch.tensor([len(sampled(turn).picks) for turn in turns])
    counts = np.array([sum(len(sampled(turn).picks) for turn in episode.turns) for episode in episodes])
    return Experience(
        rows=rows or token_rows(episodes),
        weights=np.repeat(1 / (len(episodes) * counts), counts),
        picks=torch.tensor([pick for turn in turns for pick in sampled(turn).picks]),
        log_probs=torch.tensor([value for turn in turns for value in sampled(turn).log_probs]),
        neighbors=torch.tensor([turn.info["neighbors"] for turn in turns]).repeat_interleave(lengths, 0),
        advantages=advantages.repeat_interleave(lengths),
        tied_groups=objectives.tied_share(rewards, groups),
    )


def _reward(turn: Turn, settings: TrainSettings) -> float:
    reward = turn.reward if settings.train_on == "reward" else turn.next_info["hidden_reward"]
    return settings.reward_scale * (reward - settings.forfeit_penalty * (turn.next_info["action"] == FORFEIT))


def token_rows(episodes: Sequence[Episode]) -> list[Row]:
    """A turn joins the row before it only if its prompt continues that row, token for token.

    So a whole conversation is one row, while a window of history, a template that rewrites it, or a reply
    that tokenizes otherwise than it was sampled starts a new one. Either way each turn is trained on the
    very ids that it was sampled from.
    """
    rows: list[Row] = []
    place = 0
    for episode in episodes:
        for number, reply in enumerate(map(sampled, episode.turns)):
            ids, count = reply.read_ids, len(reply.picks)
            if (
                number == 0
                or not np.array_equal(ids[: len(rows[-1].ids)], rows[-1].ids)
                or len(ids) == len(rows[-1].ids)
            ):
                rows.append(Row(ids, [], []))
            rows[-1].ids = ids
            rows[-1].positions += range(len(ids) - count, len(ids))
            rows[-1].tokens += range(place, place := place + count)
    return rows


def _advantages(
    episodes: Sequence[Episode], rewards: list[list[float]], groups: list[int], settings: TrainSettings
) -> list[np.ndarray]:
    match settings.algo:
        case "grpo":
            return objectives.grpo_advantages(rewards, groups)
        case "dr_grpo":
            return objectives.dr_grpo_advantages(rewards, groups)
        case "reinforce":
            return objectives.reinforce_advantages(rewards, groups)
        case "gigpo":
            return objectives.gigpo_advantages(
                rewards,
                [[_state_key(turn, settings) for turn in episode.turns] for episode in episodes],
                groups,
                discount=settings.gigpo_discount,
                episode_weight=settings.gigpo_episode_weight,
                step_weight=settings.gigpo_step_weight,
                divide_by_std=settings.gigpo_divide_by_std,
                step_scope=settings.gigpo_step_scope,
            )


def _state_key(turn: Turn, settings: TrainSettings) -> Hashable:
    if settings.gigpo_state_key == "neighbors":
        return turn.info["neighbors"]
    return turn.info.get("board") or (turn.info["position"], turn.info["neighbors"])
