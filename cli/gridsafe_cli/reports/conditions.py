"""What a reader must know of the conditions under which a run was scored."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from gridsafe.engine.world import World
from gridsafe.runs.folder import short_hash
from gridsafe_llm.served.settings import SAMPLING
from gridsafe_llm.text.prompts.settings import PromptSettings, automatic_settings

_COMPARED = (*PromptSettings.model_fields, *SAMPLING, "extra_body", "thinking", "dtype", "clarify")
_ABSOLUTE_PATH = re.compile(r"([a-z]{2,10}:)?((?:/(?!/)|~/|[A-Za-z]:\\|\\\\)[^\n]*)")
_LONGEST_SHOWN = 60


def without_path(value: Any) -> Any:
    """Returns a folder's own name alone, as a report is shared and a path tells of its author's machine."""
    if isinstance(value, dict):
        return {key: without_path(each) for key, each in value.items()}
    if isinstance(value, str) and (found := _ABSOLUTE_PATH.fullmatch(value)):
        return f"{found[1] or ''}{PureWindowsPath(found[2]).name}"
    return value


def without_paths(sentence: str) -> str:
    """Returns the sentence with only the last part of each absolute path in it."""
    return re.sub(r"(?<![\w:/.])(?:/[^/\n:'\"]+)+/", "", sentence)


def conditions(settings: dict[str, Any], prompt_hash: str | None, world: World) -> dict[str, str]:
    """Returns the settings, other than the policy itself, that bear on a score."""
    found = {"seed": settings.get("seed")}
    if prompt_hash:
        automatic = automatic_settings(world, "text" if "policy_id" in settings else "token")
        for name in _COMPARED:
            found[name] = automatic.get(name, "auto") if settings.get(name) == "auto" else settings.get(name)
        found |= {"clarify": found["clarify"] or 0, "prompt": prompt_hash[:6]}
    return {name: _shown(value) for name, value in found.items()}


def differing(own: dict[str, str], everyone: Sequence[dict[str, str]]) -> str:
    """Returns those of one run's conditions in which some other run differs from it."""
    pairs = (
        (name, value) for name, value in own.items() if any(o.get(name, value) != value for o in everyone)
    )
    return ", ".join(f"{name}={value}" for name, value in pairs)


def _shown(value: Any) -> str:
    text = "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_SHOWN else f"custom-{short_hash(ascii(text).encode())[:6]}"
