"""Continuing from another run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gridsafe import EnvSpec, InputError
from gridsafe.runs.locating import find_weights, run_around
from gridsafe_llm.settings import PolicySettings, TrainSettings
from gridsafe_llm.text.prompts.settings import of_other_styles

_ADAPTER = ("lora_rank", "lora_alpha")


def is_run(model: object) -> bool:
    folder = Path(str(model)).expanduser()
    return folder.is_dir() and run_around(folder) is not None


def continuing(parent: str, given: Mapping[str, Any], envs: Sequence[EnvSpec]) -> dict[str, Any]:
    """Returns the `given` settings, with the parent's weights, and its prompt and sampling where they are
    silent.

    An adapter is trained further on the same base model. Merging it into weights of bfloat16 would round most
    of what it has learnt away.
    """
    manifest, weights = find_weights(Path(parent).expanduser())
    if manifest["kind"] != "train":
        raise InputError(f"{parent} belongs to `gridsafe {manifest['kind']}`, and holds no language model.")
    stored = TrainSettings(**manifest["settings"])
    left_out = {"dtype", *dict(of_other_styles([env.world for env in envs]))}
    names = {*PolicySettings.model_fields, *_ADAPTER} - left_out
    # A new system prompt is meant for the new run's evaluations too.
    names |= set() if "system" in given else {"eval_system"}
    start = {"model": stored.model if stored.lora_rank else str(weights), "parent": str(weights)}
    values = stored.model_dump(include=names) | dict(given) | start
    settings = TrainSettings(**values)
    for name in _ADAPTER if stored.lora_rank and settings.lora_rank else ():
        if getattr(settings, name) != getattr(stored, name):
            raise InputError(
                f"{parent} has an adapter with {name}={getattr(stored, name):g}, and the new run trains that "
                "adapter further. Set the same value, or set lora_rank to 0 to train the full weights."
            )
    return values
