"""verl's synchronous trainer, with GridSafe's advantages, update and run folder."""

import pickle
from pathlib import Path
from typing import Any

import transfer_queue as tq
from verl.trainer.ppo.v1.trainer_sync import PPOTrainerSync
from verl.utils import tensordict_utils as tu
from verl.utils.debug import marked_timer

import gridsafe_verl.rollout  # noqa: F401
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.rollouts.scripted import script_levels
from gridsafe_llm.training.experience import gather_experience
from gridsafe_llm.training.logbook import Logbook
from gridsafe_llm.training.metrics import rollout_metrics
from gridsafe_llm.training.update import MiniBatch, Report, update
from gridsafe_verl import batches
from gridsafe_verl.job import current_job

_SECONDS_BETWEEN_POLLS = 0.1


class GridSafeTrainer(PPOTrainerSync):
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.replay_buffer.poll_interval = _SECONDS_BETWEEN_POLLS

    def _load_checkpoint(self) -> None:
        """Only from this run's own folder, which the launcher has checked and locked."""
        env, settings, out = current_job()
        self.global_steps = done = Checkpoints(out).latest()
        self.logbook = Logbook(env, settings, out, done, (script_levels(env), {}))
        if done:
            self.actor_rollout_wg.load_checkpoint(str(Checkpoints(out).path(done)))

    def on_step_begin(self) -> None:
        self.train_dataset.carried = self.logbook.carried

    def _step_once(
        self, metrics: dict[str, Any], timing_raw: dict[str, float], sample_batch_size: int
    ) -> Any:
        env, settings, _ = current_job()
        step = self.global_steps - 1
        with marked_timer("gen", timing_raw):
            batch, _ = self.replay_buffer.sample(
                global_steps=self.global_steps, partition_id="train", batch_size=sample_batch_size
            )
            self.on_sample_end()
        with marked_timer("adv", timing_raw):
            data = tq.kv_batch_get(
                keys=batch.keys, partition_id=batch.partition_id, select_fields=batches.FIELDS
            )
            fields = (
                data["input_ids"].unbind(),
                data["response_mask"].unbind(),
                tu.get(data, "extra_fields"),
            )
            episodes, rows = batches.collect(batch.keys, fields, settings.groups * settings.group_size)
            experience = gather_experience(episodes, settings, rows)
        with marked_timer("update_actor", timing_raw):
            self._logged = rollout_metrics(env.world, episodes, experience, settings)
            self._logged |= update(experience, settings, step, self._learn)
        with marked_timer("save_checkpoint", timing_raw):
            self.logbook.add({"step": step, **self._logged}, episodes, self._save)
        return batch

    def _learn(self, part: MiniBatch, schedule: float) -> tuple[list[Report], float]:
        workers = self.actor_rollout_wg
        return read_update(workers.update_actor(batches.for_ranks(part, schedule, workers.world_size)))

    def _save(self, folder: Path) -> None:
        self.actor_rollout_wg.save_checkpoint(str(folder))

    def _compute_metrics(
        self, batch: Any, metrics: dict[str, Any], timing_raw: dict[str, float], global_steps: int, epoch: int
    ) -> None:
        """In place of verl's, which average over rows."""
        for name, value in self._logged.items():
            if isinstance(value, dict):
                metrics |= {f"gridsafe/{name}/{part}": share for part, share in value.items()}
            elif isinstance(value, float):
                metrics[f"gridsafe/{name}"] = value
        metrics |= {f"timing_s/{name}": seconds for name, seconds in timing_raw.items()}


def read_update(output: Any) -> tuple[list[Report], float]:
    metrics = tu.get(output, "metrics")
    return list(map(pickle.loads, metrics["report"])), float(metrics["grad_norm"][0])
