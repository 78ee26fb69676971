"""Runs each page's examples in order, in an empty folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pages import PAGES, ROOT, blocks, name_of


def runnable(page):
    return [block for block in blocks(page) if block.language in ("python", "sh") and not block.mark]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=name_of)
def test_a_page_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # What a page installs goes here, and not into the environment of the tests.
    installed = str(tmp_path / "installed")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": installed}
    for block in runnable(page):
        shell = [sys.executable, "-c"] if block.language == "python" else ["bash", "-ec"]
        code = block.code.replace("pip install ", f"pip install --target {installed} ")
        done = subprocess.run([*shell, code], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, f"{block.code}\n{done.stdout}\n{done.stderr}"


API_EXAMPLES = """
import doctest, sys
import gymnasium, numpy, torch
import api
from gridsafe_cli.main import main

main(["tiny-model", "runs/tiny-model"])
names = {name: thing for *_, name, thing in api.public_names()}
names |= {"gymnasium": gymnasium, "np": numpy, "torch": torch}
runner = doctest.DocTestRunner()
for _, _, name, thing in api.public_names():
    runner.run(doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, None))
sys.exit(runner.failures > 0 or runner.tries < 100)
"""


def test_each_public_docstrings_example_gives_what_it_shows(tmp_path):
    variables = os.environ | {"PYTHONPATH": str(ROOT / "docs")}
    command = [sys.executable, "-c", API_EXAMPLES]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
