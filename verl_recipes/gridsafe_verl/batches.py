"""Between verl's rows and GridSafe's."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from verl.utils import tensordict_utils as tu

from gridsafe.agents.policy import Episode
from gridsafe.errors import GridSafeError
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Row
from gridsafe_llm.training.update import Lesson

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


def mini_batch(lessons: list[Lesson], settings: TrainSettings, schedule: float, ranks: int) -> TensorDict:
    """For exactly one update. Each rank gets as many rows, of about as many tokens."""
    row, *columns = lessons[0]
    padding = Lesson(Row(row.ids[:1], [], []), *(column[:0] for column in columns))
    longest_first = sorted(lessons, key=lambda lesson: -len(lesson.row.ids)) + [padding] * (
        -len(lessons) % ranks
    )
    dealt = [lesson for rank in range(ranks) for lesson in longest_first[rank::ranks]]
    ids = [torch.tensor(lesson.row.ids) for lesson in dealt]
    return tu.get_tensordict(
        {
            "input_ids": torch.nested.as_nested_tensor(ids, layout=torch.jagged),
            "loss_mask": torch.tensor([len(lesson.picks) for lesson in dealt]),
            "lesson": list(map(pickle.dumps, dealt)),
        },
        {
            "num_mini_batch": 1,
            "epochs": 1,
            "schedule": schedule,
            "max_token_len_per_gpu": max(settings.micro_batch_tokens, *map(len, ids)),
        },
    )
