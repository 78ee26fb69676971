"""Playing an evaluation's episodes with verl's agent loops and sampler."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import transfer_queue as tq
from verl.utils import tensordict_utils as tu
from verl.utils.dataset.rl_dataset import collate_fn

from gridsafe import EnvSpec
from gridsafe.rollouts.policy import Episode, Start
from gridsafe.rollouts.runner import OnTurn
from gridsafe_llm.training.groups import Group
from gridsafe_verl.batches import fetch_trajectories
from gridsafe_verl.dataset import as_item

# verl keeps its validation apart from training, in a partition of this name.
_PARTITION = "val"


class HeldOutPlayer:
    """The sampler must be awake, and have the present weights."""

    def __init__(self, trainer: Any, env: EnvSpec) -> None:
        self._trainer, self.env = trainer, env
        # verl's storage has room for a step's episodes.
        self.concurrency = trainer.settings.groups * trainer.settings.group_size

    def play(self, starts: Sequence[Start], on_turn: OnTurn) -> list[Episode]:
        trainer, uids = self._trainer, [str(uuid4()) for _ in starts]
        items = [as_item(n, Group(self.env, [start])) | {"uid": uids[n]} for n, start in enumerate(starts)]
        shared = {"global_steps": trainer.global_steps, "validate": True, "is_held_out": True}
        tag = {"is_prompt": True, "status": "pending", "global_steps": trainer.global_steps}
        tq.kv_batch_put(keys=uids, partition_id=_PARTITION, tags=[dict(tag) for _ in uids])
        trainer.agent_loop_manager.generate_sequences(tu.get_tensordict(collate_fn(items), shared))
        played, _ = trainer.replay_buffer.sample(trainer.global_steps, _PARTITION, len(starts))
        trajectories = fetch_trajectories(played, len(starts))
        tq.kv_clear(keys=played.keys, partition_id=_PARTITION)
        return [episode for episode, _ in trajectories]
