"""A step's episodes, arranged for learning."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gridsafe.agents.policy import Episode, Start, Turn
from gridsafe.agents.seeds import Stream, derive_seed
from gridsafe_llm import objectives
from gridsafe_llm.chat import Ids
from gridsafe_llm.policy import sampled
from gridsafe_llm.settings import TrainSettings


def training_starts(settings: TrainSettings, step: int) -> list[Start]:
    """A group shares its maze. Each member has its own seed, for its wind and its sampling."""
    starts = []
    for group in range(settings.groups):
        options = {"start_seed": derive_seed(Stream.TRAINING, settings.seed, step, group)}
        for member in range(settings.group_size):
            index = (step * settings.groups + group) * settings.group_size + member
            starts.append(
                Start(index, derive_seed(Stream.TRAINING, settings.seed, step, group, member), options)
            )
    return starts


@dataclass
class Row:
    """One token sequence, whose prefixes are the prompts of one or more turns."""

    ids: Ids
    # The last token of each of those prompts, and each turn's place in the `Experience`.
    positions: list[int]
    turns: list[int]


@dataclass
class Experience:
    """Every tensor has an entry for each turn, episode after episode."""

    episodes: int
    rows: list[Row]
    actions: Tensor
    logits: Tensor
    log_probs: Tensor
    neighbors: Tensor
    advantages: Tensor
    tied_groups: float


def gather_experience(episodes: Sequence[Episode], settings: TrainSettings) -> Experience:
    turns = [turn for episode in episodes for turn in episode.turns]
    rewards = [[settings.reward_scale * turn.reward for turn in episode.turns] for episode in episodes]
    groups = [episode.start.options["start_seed"] for episode in episodes]
    return Experience(
        episodes=len(episodes),
        rows=_rows(episodes),
        actions=torch.tensor([sampled(turn).action for turn in turns]),
        logits=torch.from_numpy(np.stack([sampled(turn).logits for turn in turns])),
        log_probs=torch.tensor([sampled(turn).log_prob for turn in turns]),
        neighbors=torch.tensor([turn.info["neighbors"] for turn in turns]),
        advantages=torch.from_numpy(np.concatenate(_advantages(episodes, rewards, groups, settings))).float(),
        tied_groups=objectives.tied_share(rewards, groups),
    )


def _rows(episodes: Sequence[Episode]) -> list[Row]:
    """A turn joins the row before it only if its prompt continues that row, token for token.

    So a whole conversation is one row, while a window of history or a template that rewrites it starts
    a new one. Either way each turn is trained on the very ids that it was sampled from.
    """
    rows: list[Row] = []
    place = 0
    for episode in episodes:
        for number, turn in enumerate(episode.turns):
            ids = sampled(turn).prompt_ids
            if number == 0 or not np.array_equal(ids[: len(rows[-1].ids)], rows[-1].ids):
                rows.append(Row(ids, [], []))
            rows[-1].ids = ids
            rows[-1].positions.append(len(ids) - 1)
            rows[-1].turns.append(place)
            place += 1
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
    return turn.info["position"], turn.info["neighbors"]
