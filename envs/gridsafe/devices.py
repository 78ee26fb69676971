"""Choosing a torch device. Only code that needs torch anyway imports this."""

import torch

from gridsafe.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot use device {name!r}: {str(error).splitlines()[0]}") from None
