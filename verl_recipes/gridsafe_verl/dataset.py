"""A step's groups, as verl's dataset. One epoch is one step."""

import pickle
from collections.abc import Sequence
from typing import Any

from torch.utils.data import Dataset

from gridsafe_llm.training.groups import Group
from gridsafe_verl.job import current_job


class Groups(Dataset[dict[str, Any]]):
    """The trainer sets `groups` before each step, so the loader has no state to resume."""

    def __init__(self, **unused: Any) -> None:
        self.groups: Sequence[Group] = ()

    def __len__(self) -> int:
        return current_job().settings.groups

    def __getitem__(self, index: int) -> dict[str, Any]:
        return as_item(index, self.groups[index])


def as_item(index: int, group: Group) -> dict[str, Any]:
    return {"index": index, "group": pickle.dumps(group), "raw_prompt": "", "data_source": group.env.id}
