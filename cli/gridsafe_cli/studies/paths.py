"""Finding the files that a study names."""

import os
import re
from pathlib import Path
from typing import Any

from gridsafe.files.code import IN_A_FILE
from gridsafe_cli.api.policies import NAMES
from gridsafe_llm.text.prompts.system import SYSTEM_KEYS

_WEIGHTS = ("model", "parent", "policy")
_LAYOUT = re.compile(r"(?<=[:,])(\s*layout\s*=\s*)([^,]*[^,\s])")


def located(settings: dict[str, Any], folder: Path, seed: int) -> dict[str, Any]:
    """Returns the settings with the full path of each file that lies in the study's `folder`.

    Any other path is left to the working folder. In the path of a model, {seed} stands for the run's seed.
    """

    def find(path: str) -> str:
        # Unlike pathlib's, this takes any text, such as a long prompt.
        return str(folder / path) if path and os.path.exists(folder / path) else path  # noqa: PTH110

    def locate(name: str, value: Any) -> Any:
        if isinstance(value, list) and name in ("envs", "eval_envs"):
            return [locate(name, each) for each in value]
        if not isinstance(value, str):
            return value
        if name in _WEIGHTS:
            path = value.replace("{seed}", str(seed))
            is_name = name == "policy" and path in NAMES
            return f"hf:{find(path[3:])}" if path.startswith("hf:") else path if is_name else find(path)
        if name in ("envs", "eval_envs", "reward"):
            value = _LAYOUT.sub(lambda match: match[1] + find(match[2]), value)
            return f"{find(code[1])}:{code[2]}{code[3]}" if (code := IN_A_FILE.fullmatch(value)) else value
        is_file = name in ("config", "template", *SYSTEM_KEYS) and os.path.isfile(find(value))  # noqa: PTH113
        return find(value) if is_file else value

    return {name: locate(name, value) for name, value in settings.items()}
