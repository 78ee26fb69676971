"""Between verl's rows and GridSafe's."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from verl.utils import tensordict_utils as tu

from gridsafe.rollouts.policy import Episode
from gridsafe.errors import GridSafeError
from gridsafe_llm.forward.batches import tree_order
from gridsafe_llm.training.experience import Row
from gridsafe_llm.training.update import MiniBatch

FIELDS = ["input_ids", "response_mask", "extra_fields"]


def collect(
    keys: Sequence[str], fields: Iterable[Iterable[Any]], wanted: int
) -> tuple[list[Episode], list[Row]]:
    """A step's episodes and rows in the order of their starts, whichever order they arrived in."""
    arrived: dict[str, list[Any]] = defaultdict(list)
    for key, *values in zip(keys, *fields, strict=True):
        session, _, number = key.rpartition("_")
        arrived[session].append((int(number), *values))
    if len(arrived) != wanted:
        # verl would log the error, and train on the survivors.
        raise GridSafeError(
            f"{wanted - len(arrived)} of the step's {wanted} episodes failed. The cause is above."
        )
    parts = [sorted(part, key=lambda row: row[0]) for part in arrived.values()]
    played = sorted(
        ((pickle.loads(part[-1][3]["episode"]), part) for part in parts), key=lambda p: p[0].start.index
    )
    rows, place = [], 0
    for _, ids, mask, _ in (row for _, part in played for row in part):
        positions = (len(ids) - len(mask) - 1 + np.flatnonzero(mask.numpy())).tolist()
        rows.append(Row(ids.numpy()[:-1], positions, list(range(place, place := place + len(positions)))))
    return [episode for episode, _ in played], rows


def for_ranks(part: MiniBatch, schedule: float, ranks: int) -> TensorDict:
    """For exactly one update. Each rank gets one row: neighbouring subtrees, of about as many tokens."""
    order, added = tree_order(part.sequences)
    rank_of = (np.cumsum(added) - 1) * ranks // sum(added)
    shares = [part.part(np.array(order)[rank_of == rank].tolist()) for rank in range(ranks)]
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
