"""A step's groups, as verl's dataset. One epoch is one step."""

import json
from collections.abc import Sequence
from typing import Any

from torch.utils.data import Dataset

from gridsafe_verl.job import current_job


class Groups(Dataset[dict[str, Any]]):
    """A start follows from the step, the group and what is carried, so the loader has no state to resume."""

    def __init__(self, **unused: Any) -> None:
        self.carried: Sequence[dict[str, Any]] = ()

    def __len__(self) -> int:
        return current_job().settings.groups

    def __getitem__(self, group: int) -> dict[str, Any]:
        carried = json.dumps(self.carried[group] if self.carried else {})
        return {"index": group, "carried": carried, "raw_prompt": "", "data_source": current_job().env.id}
