"""Turns a lack of memory into an error that says which setting to lower."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gridsafe import GridSafeError


class OutOfMemory(GridSafeError):
    """The device has too little memory for these settings."""


@contextmanager
def out_of_memory(activity: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only a GPU's allocator has an error class of its own.
        said = str(error).lower()
        is_lack = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (is_lack or "out of memory" in said or "can't allocate memory" in said):
            raise
        raise OutOfMemory(f"The device ran out of memory while {activity}. {remedy}") from error


def to_device(model: Any, device: torch.device | str) -> Any:
    remedy = "Choose a smaller model, or dtype=bfloat16. To train, also use an adapter (lora_rank above 0)."
    with out_of_memory("loading the model", remedy):
        return model.to(device)
