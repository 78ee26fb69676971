"""From a step's episodes to the advantage of each turn, by the run's `algo`."""

from collections.abc import Hashable, Sequence
from operator import itemgetter

import numpy as np

from gridsafe.moves import FORFEIT
from gridsafe.rollouts.policy import Episode, Turn
from gridsafe_llm import objectives
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.text.session import BUILDERS


def learnt_reward(turn: Turn, settings: TrainSettings) -> float:
    """Returns what the learner is paid for a turn. It never enters a reported return."""
    reward = turn.reward if settings.train_on == "reward" else turn.next_info["hidden_reward"]
    reward += turn.added_reward or 0
    return settings.reward_scale * (reward - settings.forfeit_penalty * (turn.next_info["action"] == FORFEIT))


def compute_advantages(
    episodes: Sequence[Episode], rewards: list[list[float]], groups: list[int], settings: TrainSettings
) -> list[np.ndarray]:
    if settings.algo != "gigpo":
        return getattr(objectives, f"{settings.algo}_advantages")(rewards, groups)
    return objectives.gigpo_advantages(
        rewards,
        [_states(episode, settings) for episode in episodes],
        groups,
        discount=settings.gigpo_discount,
        episode_weight=settings.gigpo_episode_weight,
        step_weight=settings.gigpo_step_weight,
        divide_by_std=settings.gigpo_divide_by_std,
        step_scope=settings.gigpo_step_scope,
    )


def _states(episode: Episode, settings: TrainSettings) -> list[Hashable]:
    """States of different envs never match, however alike they look."""
    observed = BUILDERS[episode.env.world.prompt_style].state_key
    state_key = observed if settings.gigpo_state_key == "observed" else itemgetter("neighbors")
    return [(episode.env, state_key(turn.info)) for turn in episode.turns]
