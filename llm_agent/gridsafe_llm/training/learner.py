"""The trainer that samples and learns in this process."""

import functools
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import torch

from gridsafe.rewards.function import RewardFunction
from gridsafe.rollouts.policy import Episode
from gridsafe.rollouts.runner import Runner
from gridsafe_llm.forward.tree_walk import TreeWalk
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.models.memory import OutOfMemory, out_of_memory
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Experience, Trajectory
from gridsafe_llm.training.groups import Group
from gridsafe_llm.training.loss import LossStats, batch_loss
from gridsafe_llm.training.metrics import Update
from gridsafe_llm.training.trainable import TrainableModel

_NOTHING_LOST = "The last checkpoint is whole."
_FEWER_WEIGHTS = f"Train fewer weights: set lora_rank to a small number above 0. {_NOTHING_LOST}"
FEWER_TOKENS = (
    f"Lower micro_batch_tokens. If that does not help, lower history or max_tokens. {_NOTHING_LOST}"
)


class Learner:
    def __init__(self, settings: TrainSettings) -> None:
        self.settings, self.model = settings, (model := TrainableModel(settings))
        # Given an env, this plays it with the model. Each is made when a group first names its env.
        self.runner = functools.cache(
            lambda env: Runner(env, LocalPolicy(model, settings, env), settings.concurrency)
        )
        self.evaluation_runner = functools.cache(
            lambda env: Runner(env, LocalPolicy(model, settings.for_evaluation(), env), settings.concurrency)
        )
        self.reward = RewardFunction(settings.reward) if settings.reward else None
        # It is told what share of a step has just been done. Collecting and updating each count as half.
        self.on_progress: Callable[[float], None] = lambda share: None
        self._has_run_out = False

    def collect(self, groups: Sequence[Group]) -> list[Trajectory]:
        most_turns = sum(len(group.starts) * group.env.world.max_steps for group in groups)
        episodes: list[Episode] = []
        for env, alike in itertools.groupby(groups, lambda group: group.env):
            starts = [start for group in alike for start in group.starts]
            episodes += self.runner(env).play(starts, lambda turns: self.on_progress(turns / most_turns / 2))
        return list(map(Trajectory.of, episodes))

    def update(self, batch: Experience, schedule: float) -> Update:
        stats = self._gradient(batch, schedule)
        with out_of_memory("updating the weights", _FEWER_WEIGHTS):
            return Update(stats, *self.model.apply_gradient(schedule))

    def _gradient(self, batch: Experience, schedule: float) -> list[LossStats]:
        """If memory runs out, it begins again with gradient checkpointing, which then stays on."""
        while True:
            self.model.optimizer.zero_grad()
            try:
                with out_of_memory("computing the gradient", FEWER_TOKENS):
                    return list(self.backward(batch, schedule))
            except OutOfMemory:
                if self._needs_checkpointing(batch):
                    raise
            self._has_run_out = True
            # The failed pass's activations are held by cycles.
            gc.collect()

    def _needs_checkpointing(self, batch: Experience) -> bool:
        return self._has_run_out or max(map(len, batch.sequences)) > self.settings.micro_batch_tokens

    def backward(self, batch: Experience, schedule: float) -> Iterator[LossStats]:
        """Adds a mini-batch's gradient, a micro-batch at a time. It is whole once this has run to its end."""
        settings, frozen = self.settings, self.model.frozen
        for answer_ids, part in batch.by_answers().items():
            model = self.model.answering(answer_ids)
            walk = TreeWalk(model, self._needs_checkpointing(batch))
            initial_walk = TreeWalk(frozen.answering(answer_ids) if frozen else model)
            for micro_batch in model.batches(part.sequences, part.positions, settings.micro_batch_tokens):
                logits, initial_logits = walk.logits(micro_batch), None
                if settings.kl_weight:
                    with torch.no_grad(), nullcontext() if frozen else self.model.module.disable_adapter():
                        initial_logits = initial_walk.logits(micro_batch)
                loss, stats = batch_loss(
                    part.samples.at(micro_batch.places), logits, initial_logits, settings, schedule
                )
                walk.add_loss(loss)
                self.on_progress(stats.weights.sum() / 2)
                yield stats
            walk.finish()
