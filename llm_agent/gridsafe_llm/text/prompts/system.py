"""A system prompt, as text or in a file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridsafe import InputError
from gridsafe.files.typed import read_typed
from gridsafe_llm.text.prompts.template import MAX_CHARACTERS

SYSTEM_KEYS = ("system", "eval_system")
# A mistyped file name must not become the prompt.
_LIKE_A_PATH = re.compile(r"\S+(\.[A-Za-z]\w*|/\S+)|.*/.*\.(txt|md)")


def with_systems_read(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the user's settings with a file's text in place of its name. Stored settings hold text
    already."""
    return {name: _read(name, value) if name in SYSTEM_KEYS else value for name, value in given.items()}


def _read(name: str, value: Any) -> Any:
    is_line = isinstance(value, str) and len(value) < 4096 and "\n" not in value
    # Unlike pathlib's, this takes a sentence that is too long for a file's name.
    is_file = is_line and os.path.isfile(value)  # noqa: PTH113
    if not (isinstance(value, Path) or is_file or (is_line and _LIKE_A_PATH.fullmatch(value))):
        return value
    try:
        return read_typed(value, MAX_CHARACTERS).strip()
    except InputError as error:
        raise InputError(f"{name} looks like the name of a file. {error}") from None
