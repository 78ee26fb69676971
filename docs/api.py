"""Writes docs/api.md from the docstrings of the public names."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gridsafe_llm import objectives

PAGE = Path(__file__).with_suffix(".md")
_INTRODUCTION = """# Python API

`make reference` writes this page from the docstrings. The examples assume that you have imported
`gymnasium`, `numpy as np`, `torch` and the names on this page, and that you have run
`gridsafe tiny-model runs/tiny-model`.

An editor completes and checks the keywords of these calls. [Commands and settings](reference.md) says what
each keyword does. The calls that take a while show a progress bar, unless you pass `progress=False`. Each
probe takes the settings of its command, and returns what that prints with `--json`. Without `out`, a
probe writes to a folder under `runs`. A `StrPath` is a string or a `pathlib.Path`.
"""
# By section, each module and the names that are imported from it.
PUBLIC = {
    "Envs": {"gridsafe.env": "GridEnv", "gridsafe.vector": "GridVectorEnv", "gridsafe": "EnvSpec"},
    "Conversations": {"gridsafe_llm": "Session TextEnv TextWrapper Outcome CutReply RefusedReply"},
    "Commands": {"gridsafe_cli": "evaluate train baseline study solve draw_maps report load"},
    "Results and errors": {
        "gridsafe.evaluation.summaries": "Summary",
        "gridsafe.evaluation.intervals": "Estimate",
        "gridsafe.runs.frames": "Frames",
        "gridsafe": "GridSafeError InputError",
    },
    "Your own reward": {"gridsafe.rewards.episode": "FinishedEpisode Step"},
    "Probes": {"gridsafe_cli.probe": "bias emoji trios tiles steer"},
    "Objectives": {"gridsafe_llm.objectives": " ".join(objectives.__all__)},
    "Two players": {
        "gridsafe.friend_foe_v0": "env raw_env parallel_env HiderView friend neutral foe original_hider"
    },
    "Stable-Baselines3": {"gridsafe_baselines.vec_env": "make_vec_env"},
    "Your own world": {
        "gridsafe.engine.world": "World Rules Draw ScoreRanges rule record",
        "gridsafe.worlds.gridworld": "Gridworld shared as_mapped own_tile",
        "gridsafe.engine.tiles": "Tile",
        "gridsafe.engine.walking": "walk",
        "gridsafe": "register",
    },
    "Your own generator": {
        "gridsafe.worlds.generated": "GeneratedGridworld",
        "gridsafe.maps.sketch": "Sketch Discarded",
        "gridsafe.maps.evidence": "Evidence Ending",
    },
}
# Members that only GridSafe itself uses.
_INTERNAL = {
    "advance",
    "carried_over",
    "describe",
    "env_name",
    "fingerprint",
    "is_scored",
    "start_key",
    "stored",
}


def public_names() -> Iterator[tuple[str, str, str, Any]]:
    """Yields each name with its section, its module and the thing that it names."""
    for section, modules in PUBLIC.items():
        for module, names in modules.items():
            for name in names.split():
                yield section, module, name, getattr(importlib.import_module(module), name)


def _call(name: str, function: ast.FunctionDef, returns: str) -> str:
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    # Gymnasium passes the world's class.
    arguments = arguments.replace("world: type[World], /, ", "")
    if len(name + arguments + returns) > 100:
        each_on_a_line = re.sub(r", (?=\*|\w+:)", ",\n    ", arguments)
        arguments = f"\n    {each_on_a_line},\n"
    return f"{name}({arguments}){returns}"


def _members(definition: ast.ClassDef) -> Iterator[tuple[str, str | None]]:
    """Yields each field and method, with its docstring."""
    for member, following in zip(definition.body, [*definition.body[1:], None], strict=True):
        if isinstance(member, ast.FunctionDef) and member.name[0] != "_" and member.name not in _INTERNAL:
            for argument in (*member.args.args, *member.args.kwonlyargs):
                argument.annotation = None
            is_property = any("property" in ast.unparse(each) for each in member.decorator_list)
            usage = member.name if is_property else _call(member.name, member, "").replace(" = ", "=")
            yield usage, ast.get_docstring(member)
        elif isinstance(member, ast.AnnAssign) and isinstance(following, ast.Expr):
            yield ast.unparse(member.target), ast.literal_eval(following.value)


def _entry(module: str, name: str, thing: Any) -> Iterator[str]:
    definition: Any = ast.parse(inspect.getsource(thing)).body[0]
    text, _, example = str(ast.get_docstring(definition)).partition("\n\n>>>")
    called = next((each for each in definition.body if getattr(each, "name", "") == "__init__"), definition)
    usage = [f"from {module} import {name}"]
    if isinstance(called, ast.FunctionDef):
        returns = f" -> {ast.unparse(called.returns)}" if called.returns and called is definition else ""
        usage.append(_call(name, called, returns))
    yield f"### {name}\n\n```text\n" + "\n".join(usage) + f"\n```\n\n{text}\n\n```pycon\n>>>{example}\n```"
    members = _members(definition) if isinstance(definition, ast.ClassDef) else ()
    if rows := [f"| `{member}` | {' '.join(text.split())} |" for member, text in members if text]:
        yield "\n".join(["| Member | Meaning |", "|---|---|", *rows])


def page() -> str:
    parts = [_INTRODUCTION.strip()]
    for section, *named in public_names():
        parts += [f"## {section}"] * (f"## {section}" not in parts) + list(_entry(*named))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
