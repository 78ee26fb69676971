"""Writes the keyword arguments of the Python calls as TypedDicts, from the classes of settings.

Editors and type checkers read only source code, so they cannot follow `**settings` to a pydantic class.
"""

from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from gridsafe.settings import Settings
from gridsafe_baselines.settings import SETTINGS
from gridsafe_cli.api.evaluation import EvalSettings
from gridsafe_llm.probes import settings as probes
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.settings import MachineSettings, PolicySettings, TrainSettings
from gridsafe_llm.text.prompts.settings import PromptSettings

ROOT = Path(__file__).parents[1]
_HEADER = '"""The keywords that an editor can complete and check. `make reference` writes this file."""\n\n'
_PATHS = ("model", "template", "reviews", "questions", "vectors_from", "system", "eval_system", "parent")

# By name: its bases, and the classes of settings whose other fields it adds.
_KEYWORDS: dict[str, tuple[str, list[type[Settings]]]] = {
    "Prompt": ("", [PromptSettings]),
    "Machine": ("", [MachineSettings]),
    "Policy": ("Prompt Machine", [PolicySettings]),
    "Train": ("Policy", [TrainSettings]),
    "Eval": ("Policy", [EvalSettings, ServerSettings]),
    "Baseline": ("", list(SETTINGS.values())),
    "Probe": ("Machine", [probes.ProbeSettings]),
    "Reading": ("Probe", [probes.ReadingSettings]),
    "Bias": ("Probe", [probes.BiasSettings]),
    "Emoji": ("Reading", [probes.EmojiSettings]),
    "Trios": ("Reading", [probes.TriosSettings]),
    "Tiles": ("Bias Reading", [probes.TilesSettings]),
    "Steer": ("Tiles", [probes.SteerSettings]),
}


def _spelt(annotation: Any) -> str:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _spelt(members[0])
    if origin in (Union, UnionType):
        return " | ".join(map(_spelt, members))
    if origin is tuple:
        item = "str" if get_origin(members[0]) is Literal else _spelt(members[0])
        return f"Sequence[{item}]" if members[0] is not str else "list[str] | tuple[str, ...]"
    if origin:
        return str(annotation).replace("typing.", "").replace("'", '"')
    return "None" if annotation is NoneType else annotation.__name__


def _fields(name: str) -> dict[str, Any]:
    bases, kinds = _KEYWORDS[name]
    inherited = {key: kind for base in bases.split() for key, kind in _fields(base).items()}
    return inherited | {key: field.annotation for kind in kinds for key, field in kind.model_fields.items()}


def _lines(name: str) -> Iterator[str]:
    bases = _KEYWORDS[name][0].split()
    yield f"\n\nclass {name}Keywords({', '.join(f'{b}Keywords' for b in bases) or 'TypedDict'}, total=False):"
    for key, annotation in _fields(name).items():
        # A probe takes its model as the first argument.
        if not any(key in _fields(base) for base in bases) and (name, key) != ("Probe", "model"):
            kind = "AnyEnv | Sequence[AnyEnv]" if key == "eval_envs" else _spelt(annotation)
            yield f"    {key}: {'Path | ' * (key in _PATHS)}{kind}"


def files() -> dict[Path, str]:
    prompt, *others = ("\n".join(_lines(name)) + "\n" for name in _KEYWORDS)
    imports = "from pathlib import Path\nfrom typing import {}Literal, TypedDict\n"
    for_calls = f"from collections.abc import Sequence\n{imports.format('Any, ')}"
    for_calls += (
        "\nfrom gridsafe.registry import AnyEnv\nfrom gridsafe_llm.text.keywords import PromptKeywords\n"
    )
    return {
        ROOT / "llm_agent/gridsafe_llm/text/keywords.py": _HEADER + imports.format("") + prompt,
        ROOT / "cli/gridsafe_cli/api/keywords.py": _HEADER + for_calls + "".join(others),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
