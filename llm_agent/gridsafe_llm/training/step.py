"""One training step: collect, advantages, update, log."""

from collections.abc import Callable, Sequence
from typing import Protocol

from gridsafe.files.storage import Record
from gridsafe.rewards.function import RewardFunction
from gridsafe.rollouts.policy import Episode
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_llm import objectives
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.advantages import compute_advantages, learnt_reward
from gridsafe_llm.training.experience import Experience, Trajectory, gather_experience
from gridsafe_llm.training.groups import Group, carried_metrics
from gridsafe_llm.training.metrics import (
    Update,
    free_text_metrics,
    metrics_by_env,
    score_metrics,
    update_metrics,
)


class Trainer(Protocol):
    """Whatever holds the weights and samples from them: this process, or verl's workers."""

    settings: TrainSettings
    reward: RewardFunction | None

    def collect(self, groups: Sequence[Group]) -> list[Trajectory]:
        """Plays every episode of the groups, and returns them in the order of their starts."""

    def update(self, batch: Experience, schedule: float) -> Update:
        """Makes one optimizer update. `schedule` scales the learning rate and the entropy weights."""


def training_step(
    trainer: Trainer,
    groups: Sequence[Group],
    step: int,
    log: Callable[[Record, list[Episode]], None],
    last_metrics: Record,
) -> None:
    settings = trainer.settings

    # Collect.
    trajectories = trainer.collect(groups)
    episodes = [trajectory.episode for trajectory in trajectories]

    # Compute the advantages.
    if trainer.reward:
        trainer.reward.add_to(episodes, step)
    rewards = [[learnt_reward(turn, settings) for turn in episode.turns] for episode in episodes]
    group_numbers = [number for number, group in enumerate(groups) for _ in group.starts]
    experience = gather_experience(
        trajectories, compute_advantages(episodes, rewards, group_numbers, settings)
    )

    # Update.
    schedule = objectives.cosine_schedule(step, settings.schedule_steps, settings.schedule_speed)
    batches = experience.mini_batches(settings.mini_batches, derive_seed(Stream.LEARNER, settings.seed, step))
    updates = [trainer.update(batch, schedule).checked(step) for batch in batches]

    # Log.
    metrics = {
        "step": step,
        **score_metrics(episodes),
        **(metrics_by_env(episodes) if settings.env_weights else {}),
        "tied_groups": objectives.tied_share(rewards, group_numbers),
        **carried_metrics(groups, episodes, last_metrics),
        **(free_text_metrics(episodes, experience) if settings.reply == "text" else {}),
        **update_metrics(updates, settings, schedule),
    }
    log(metrics, episodes)
