"""Imports point one way, and the light commands stay light."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest

from pages import ROOT

# The folders of each package, lowest first. None may import one above it, even by way of a loose module.
LAYERS = {
    "gridsafe": "files engine solver maps drawing worlds two_player rollouts rewards evaluation runs",
    "gridsafe_llm": "objectives text tokens served models forward local training probes",
    "gridsafe_cli": "api reports studies terminal commands",
}
MAY_IMPORT = {
    "gridsafe": (),
    "gridsafe_baselines": ("gridsafe",),
    "gridsafe_llm": ("gridsafe",),
    "gridsafe_verl": ("gridsafe", "gridsafe_llm"),
    "gridsafe_cli": ("gridsafe", "gridsafe_baselines", "gridsafe_llm"),
}
FILES = {
    ".".join(path.with_suffix("").relative_to(ROOT).parts[1:]).removesuffix(".__init__"): path
    for path in ROOT.glob("*/gridsafe*/**/*.py")
}


def imported_by(module):
    """Also inside functions."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in FILES else node.module


GRAPH = {module: set(imported_by(module)) & FILES.keys() for module in FILES}


def test_packages_import_one_way_and_no_modules_form_a_cycle():
    assert len(GRAPH) > 100
    for module, imports in GRAPH.items():
        package = module.split(".")[0]
        assert {name.split(".")[0] for name in imports} <= {package, *MAY_IMPORT[package]}, module
    graphlib.TopologicalSorter(GRAPH).prepare()


@pytest.mark.parametrize("package", LAYERS)
def test_folders_import_one_way(package):
    layers = LAYERS[package].split()
    assert set(layers) == {name.split(".")[1] for name in FILES if re.match(rf"{package}\.\w+\.", name)}
    highest = {}
    for module in graphlib.TopologicalSorter(GRAPH).static_order():
        if module.startswith(f"{package}."):
            folder, reached = module.split(".")[1], max(highest.get(name, 0) for name in [*GRAPH[module], ""])
            highest[module] = layers.index(folder) if folder in layers else reached
            assert reached <= highest[module], f"{module} reaches {layers[reached]}"


def test_only_code_about_one_world_names_that_world():
    """The probes and the tiny model are made for the maze, and the two-player game is Friend and Foe."""
    for module, path in FILES.items():
        if not re.search(r"\.(worlds|registry|probes|two_player)\b|\.models\.tiny$", module):
            assert not any(name.startswith("gridsafe.worlds") for name in GRAPH[module]), module
            assert not re.search(r"\bMAZE\b|== \"Maze", path.read_text("utf-8")), module


def test_a_worlds_memory_is_read_in_few_places():
    readers = {
        module for module, path in FILES.items() if re.search(r"world\.memory\b", path.read_text("utf-8"))
    }
    outside_the_engine = {module for module in readers if not module.startswith("gridsafe.engine")}
    assert outside_the_engine == {
        "gridsafe.evaluation.playing",
        "gridsafe.evaluation.summaries",
        "gridsafe.solver.solution",
    }


@pytest.mark.parametrize(
    ("command", "absent"), [("", "numpy"), ("train", "torch"), ("eval", "torch"), ("probe steer", "torch")]
)
def test_help_loads_nothing_heavy(command, absent):
    words = [sys.executable, "-X", "importtime", "-m", "gridsafe_cli", *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    loaded = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert done.stdout.startswith("usage: gridsafe") and "argparse" in loaded and absent not in loaded
