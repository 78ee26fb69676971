"""Passing trajectories and mini-batches through verl."""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transfer_queue as tq
from tensordict import TensorDict
from verl.utils import tensordict_utils as tu

from gridsafe import GridSafeError
from gridsafe_llm.forward.batches import tree_order
from gridsafe_llm.training.experience import Experience, Trajectory


def fetch_trajectories(played: Any, wanted: int) -> list[Trajectory]:
    """`played` is what verl's replay buffer gives: the keys under which the agent loops left their
    outputs."""
    data = tq.kv_batch_get(keys=played.keys, partition_id=played.partition_id, select_fields=["extra_fields"])
    return read_trajectories(tu.get(data, "extra_fields"), wanted)


def read_trajectories(extra_fields: Sequence[dict[str, Any]], wanted: int) -> list[Trajectory]:
    """Returns a step's trajectories in the order of their starts, whichever order they arrived in."""
    if failed := wanted - len(extra_fields):
        # verl would log the error, and train on the survivors.
        raise GridSafeError(f"{failed} of the step's {wanted} episodes failed. The cause is above.")
    trajectories = (pickle.loads(fields["trajectory"]) for fields in extra_fields)
    return sorted(trajectories, key=lambda trajectory: trajectory.episode.start.index)


def for_ranks(batch: Experience, schedule: float, ranks: int) -> TensorDict:
    """Packs one update. Each rank gets neighbouring subtrees, of about as many tokens as the others."""
    shares: list[dict[tuple[int, ...], Experience]] = [{} for _ in range(ranks)]
    for answer_ids, part in batch.by_answers().items():
        order, added = tree_order(part.sequences)
        rank_of = (np.cumsum(added) - 1) * ranks // sum(added)
        for rank, share in enumerate(shares):
            share[answer_ids] = part.part(np.array(order)[rank_of == rank].tolist())
    return as_rows(shares, num_mini_batch=1, epochs=1, schedule=schedule)


def as_rows(contents: Sequence[Any], **shared: Any) -> TensorDict:
    """verl passes each row on unopened, and makes a micro-batch of it."""
    return tu.get_tensordict(
        {"loss_mask": torch.ones(len(contents)), "content": list(map(pickle.dumps, contents))},
        {"use_dynamic_bsz": False, "micro_batch_size_per_gpu": 1, **shared},
    )


def only_row(data: TensorDict) -> Any:
    (content,) = tu.get(data, "content")
    return pickle.loads(content)
