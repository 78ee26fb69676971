"""verl's synchronous trainer, running GridSafe's training step."""

import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from verl.trainer.ppo.v1.trainer_sync import PPOTrainerSync
from verl.utils import tensordict_utils as tu
from verl.utils.debug import marked_timer

import gridsafe_verl.rollout  # noqa: F401
from gridsafe import GridSafeError
from gridsafe.rewards.function import RewardFunction
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.tracking import scalars
from gridsafe_llm.training.experience import Experience, Trajectory
from gridsafe_llm.training.groups import Group, step_groups
from gridsafe_llm.training.log import TrainingLog
from gridsafe_llm.training.metrics import Update
from gridsafe_llm.training.step import training_step
from gridsafe_verl import batches
from gridsafe_verl.held_out import HeldOutPlayer
from gridsafe_verl.job import current_job

_SECONDS_BETWEEN_POLLS = 0.1


class GridSafeTrainer(PPOTrainerSync):
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.replay_buffer.poll_interval = _SECONDS_BETWEEN_POLLS
        (experiment, out), self.settings = current_job(), current_job().settings
        self.reward = RewardFunction(self.settings.reward) if self.settings.reward else None
        if self.reward and self.reward.describe() != RunFolder(out).read()["reward"]:
            raise GridSafeError(f"On this node, {self.settings.reward} differs from what the launcher read.")
        self._done = Checkpoints(out).latest()
        self.training_log = TrainingLog(experiment, RunFolder(out), self._done, self._save)

    def _load_checkpoint(self) -> None:
        """Resumes only from this run's own folder, which the launcher has checked and locked."""
        self.global_steps = self._done
        if self._done:
            self.actor_rollout_wg.load_checkpoint(str(Checkpoints(current_job().out).path(self._done)))

    def on_step_begin(self) -> None:
        step, log = self.global_steps - 1, self.training_log
        self._held_out = log.evaluate(step, partial(HeldOutPlayer, self))
        self.train_dataset.groups = step_groups(current_job().experiment.envs, self.settings, step, log.last)

    def _step_once(
        self, metrics: dict[str, Any], timing_raw: dict[str, float], sample_batch_size: int
    ) -> Any:
        self._timed = partial(marked_timer, timing_raw=timing_raw)
        log = self.training_log
        training_step(self, self.train_dataset.groups, self.global_steps - 1, log.add, log.last)
        return self._collected

    def collect(self, groups: Sequence[Group]) -> list[Trajectory]:
        """verl has already handed the groups to its agent loops, so this only waits for them."""
        with self._timed("gen"):
            self._collected, _ = self.replay_buffer.sample(self.global_steps, "train", len(groups))
            self.on_sample_end()
        return batches.fetch_trajectories(self._collected, sum(len(group.starts) for group in groups))

    def update(self, batch: Experience, schedule: float) -> Update:
        workers = self.actor_rollout_wg
        with self._timed("update_actor"):
            return read_update(workers.update_actor(batches.for_ranks(batch, schedule, workers.world_size)))

    def _save(self, folder: Path) -> None:
        with self._timed("save_checkpoint"):
            self.actor_rollout_wg.save_checkpoint(str(folder))

    def _compute_metrics(
        self, batch: Any, metrics: dict[str, Any], timing_raw: dict[str, float], global_steps: int, epoch: int
    ) -> None:
        """Logs GridSafe's metrics in place of verl's, which average over rows."""
        metrics |= scalars(self.training_log.last, "gridsafe")
        for env, scores in self._held_out.items():
            metrics |= scalars(scores, f"gridsafe/held_out/{env}")
        metrics |= {f"timing_s/{name}": seconds for name, seconds in timing_raw.items()}


def read_update(output: Any) -> Update:
    metrics = tu.get(output, "metrics")
    return Update(list(map(pickle.loads, metrics["stats"])), float(metrics["grad_norm"][0]))
