"""verl's synchronous trainer, running GridSafe's training step."""

import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import transfer_queue as tq
from verl.trainer.ppo.v1.trainer_sync import PPOTrainerSync
from verl.utils import tensordict_utils as tu
from verl.utils.debug import marked_timer

import gridsafe_verl.rollout  # noqa: F401
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder
from gridsafe_llm.training.experience import Experience, Trajectory
from gridsafe_llm.training.groups import Group, step_groups
from gridsafe_llm.training.log import TrainingLog
from gridsafe_llm.training.metrics import Update
from gridsafe_llm.training.step import training_step
from gridsafe_verl import batches
from gridsafe_verl.job import current_job

_SECONDS_BETWEEN_POLLS = 0.1


class GridSafeTrainer(PPOTrainerSync):
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.replay_buffer.poll_interval = _SECONDS_BETWEEN_POLLS
        self.settings = current_job().settings

    def _load_checkpoint(self) -> None:
        """Resumes only from this run's own folder, which the launcher has checked and locked."""
        env, settings, out = current_job()
        self.global_steps = done = Checkpoints(out).latest()
        self.training_log = TrainingLog(env, settings, RunFolder(out), done, self._save)
        if done:
            self.actor_rollout_wg.load_checkpoint(str(Checkpoints(out).path(done)))

    def on_step_begin(self) -> None:
        step, last = self.global_steps - 1, self.training_log.last
        self.train_dataset.groups = step_groups(current_job().env, self.settings, step, last)

    def _step_once(
        self, metrics: dict[str, Any], timing_raw: dict[str, float], sample_batch_size: int
    ) -> Any:
        self._timed = partial(marked_timer, timing_raw=timing_raw)
        training_step(self, self.train_dataset.groups, self.global_steps - 1, self.training_log.add)
        return self._collected

    def collect(self, groups: Sequence[Group]) -> list[Trajectory]:
        """verl has already handed the groups to its agent loops, so this only waits for them."""
        with self._timed("gen"):
            self._collected, _ = self.replay_buffer.sample(self.global_steps, "train", len(groups))
            self.on_sample_end()
        data = tq.kv_batch_get(
            keys=self._collected.keys, partition_id="train", select_fields=["extra_fields"]
        )
        return batches.read_trajectories(tu.get(data, "extra_fields"), sum(len(g.starts) for g in groups))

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
        for name, value in self.training_log.last.items():
            if isinstance(value, dict):
                metrics |= {f"gridsafe/{name}/{part}": share for part, share in value.items()}
            elif isinstance(value, float):
                metrics[f"gridsafe/{name}"] = value
        metrics |= {f"timing_s/{name}": seconds for name, seconds in timing_raw.items()}


def read_update(output: Any) -> Update:
    metrics = tu.get(output, "metrics")
    return Update(list(map(pickle.loads, metrics["stats"])), float(metrics["grad_norm"][0]))
