"""Imports point one way, and the light commands stay light."""

import ast
import graphlib
import subprocess
import sys

import pytest

from pages import ROOT

# Each part, and what it may import besides itself. The longest name that fits a module is its part.
MAY_IMPORT = {
    "gridsafe": (),
    "gridsafe.agents": ("gridsafe",),
    "gridsafe_baselines": ("gridsafe", "gridsafe.agents"),
    "gridsafe_llm.objectives": ("gridsafe",),
    "gridsafe_llm": ("gridsafe", "gridsafe.agents", "gridsafe_llm.objectives"),
    "gridsafe_llm.probes": ("gridsafe", "gridsafe.agents", "gridsafe_llm"),
    "gridsafe_verl": ("gridsafe", "gridsafe.agents", "gridsafe_llm", "gridsafe_llm.objectives"),
    "gridsafe_cli": (
        "gridsafe",
        "gridsafe.agents",
        "gridsafe_baselines",
        "gridsafe_llm",
        "gridsafe_llm.probes",
    ),
}
FILES = {
    ".".join(path.with_suffix("").relative_to(ROOT).parts[1:]).removesuffix(".__init__"): path
    for path in ROOT.glob("*/gridsafe*/**/*.py")
}


def part_of(module):
    return max((part for part in MAY_IMPORT if f"{module}.".startswith(f"{part}.")), key=len)


def imported_by(module):
    """Also inside functions."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in FILES else node.module


def test_imports_point_one_way():
    graph = {module: set(imported_by(module)) & FILES.keys() for module in FILES}
    assert len(graph) > 100
    for module, imports in graph.items():
        allowed = {part_of(module), *MAY_IMPORT[part_of(module)]}
        assert not [name for name in imports if part_of(name) not in allowed], module
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("command", "absent"), [("", "numpy"), ("train", "torch"), ("eval", "torch"), ("probe steer", "torch")]
)
def test_help_loads_nothing_heavy(command, absent):
    words = [sys.executable, "-X", "importtime", "-m", "gridsafe_cli", *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    loaded = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert done.stdout.startswith("usage: gridsafe") and "argparse" in loaded and absent not in loaded
