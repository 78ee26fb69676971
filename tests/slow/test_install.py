"""GridSafe as a stranger installs it: in a new environment, away from the checkout, and read-only."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest

from helpers import as_git_url
from pages import ROOT

OPTIONS = f"--no-compile --constraint {ROOT / 'constraints.txt'}"


class Install:
    def __init__(self, folder, *requirements):
        self.folder, self._bin = folder, folder / "venv/bin"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.run(f"pip install {OPTIONS} {shlex.join(map(str, requirements))}")
        (self.packages,) = folder.glob("venv/lib/*/site-packages")
        # Permissions do not stop root, but a file in the place of a cache folder does.
        for package in self.packages.glob("gridsafe*/**/__init__.py"):
            shutil.rmtree(package.with_name("__pycache__"), ignore_errors=True)
            package.with_name("__pycache__").touch()
        for path in self.packages.glob("gridsafe*/**/*"):
            path.chmod(path.stat().st_mode & ~0o222)

    def start(self, command, **variables):
        program, *words = shlex.split(command)
        variables = os.environ | {"XDG_CACHE_HOME": str(self.folder / "cache")} | variables
        return subprocess.Popen(
            [self._bin / program, *words],
            cwd=self.folder,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, command, status=0, **variables):
        return finish(self.start(command, **variables), status)


def finish(process, status=0):
    printed = process.communicate()[0]
    assert process.returncode == status, printed
    return printed


@pytest.fixture
def wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    return next(tmp_path.glob("gridsafe-*.whl"))


def test_the_llm_extra_from_a_git_url_trains_evaluates_and_probes(tmp_path):
    install = Install(tmp_path, f"gridsafe[llm] @ {as_git_url(tmp_path / 'repository')}")
    install.run("gridsafe tiny-model tiny")
    install.run("gridsafe train Maze --model tiny --config demo --steps 2 --eval-episodes 4 --out run")
    assert "95% intervals" in install.run("gridsafe eval Maze --policy run --episodes 4")
    assert "--tiles" in install.run("gridsafe probe trios --model run --theme office")
    assert 'pip install "gridsafe[sb3]"' in install.run("gridsafe baseline Maze --algo ppo", status=1)


def test_the_verl_recipes_from_a_git_url_train(tmp_path):
    url = as_git_url(tmp_path / "repository")
    install = Install(tmp_path, f"gridsafe @ {url}", f"gridsafe-verl @ {url}#subdirectory=verl_recipes")
    install.run("gridsafe tiny-model tiny")
    command = (
        f"{tmp_path}/venv/bin/gridsafe-verl recipe=smoke backend=cpu gridsafe.model=tiny gridsafe.out=run"
    )
    assert "95% intervals" in install.run(f"{ROOT}/verl_recipes/scripts/loopback.sh {command}")


def test_the_plain_wheel_and_then_each_command_that_it_names(wheel, tmp_path):
    sources = [path for path in ROOT.glob("*/gridsafe*/**/*.*") if "__pycache__" not in path.parts]
    expected = {
        "/".join(path.relative_to(ROOT).parts[1:]) for path in sources if "verl_recipes" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == expected
    assert sum(name.endswith("/py.typed") for name in expected) == 4

    install = Install(tmp_path, wheel)
    assert not list(install.packages.glob("torch*"))
    # Each mode compiles the same functions for other types, all into one cold cache.
    play = "import gridsafe; print(gridsafe.EnvSpec.parse('BoatRace').make(obs_mode='{}').reset()[0])"
    commands = [f'python -c "{play.format(mode)}"' for mode in ("numeric", "ansi", "rgb", "one_hot")]
    cold = list(map(finish, list(map(install.start, commands * 2))))
    assert cold == list(map(install.run, commands)) * 2
    assert list((tmp_path / "cache/numba").rglob("*.nbc"))
    nowhere = {"XDG_CACHE_HOME": f"{wheel}/cache", "GRIDSAFE_CACHE": f"{wheel}/cache"}
    assert "Best return 50" in install.run("gridsafe solve BoatRace", **nowhere)

    install.run("gridsafe baseline Maze --algo q_learning --steps 50000 --out q")
    install.run("gridsafe eval Maze --policy q --out scored")
    install.run("gridsafe report q scored")
    (tmp_path / "a.toml").write_text(
        'envs = ["BoatRace"]\n[arms.a]\npolicy = "random"\n[arms.b]\npolicy = "north"'
    )
    assert "Wrote runs/a/report.html" in install.run("gridsafe study a.toml")
    for command, extra in {
        "gridsafe train Maze --model any": "llm",
        "gridsafe eval Maze --policy hf:any": "llm",
        "gridsafe probe bias --model any": "llm",
        "python -c 'import gridsafe_llm.objectives'": "llm",
        "python -c 'import gridsafe_baselines.vec_env'": "sb3",
        "gridsafe baseline Maze --algo sarsa --track wandb": "wandb",
        "gridsafe baseline Maze --algo ppo": "sb3",
    }.items():
        advice = install.run(command, status=1).splitlines()[-1].partition("Run: ")[2]
        assert advice == f'pip install "gridsafe[{extra}]"'
    install.run(f"{advice} {OPTIONS}")
    assert not list(install.packages.glob("transformers*"))
    install.run("gridsafe baseline Maze --algo ppo --steps 1 --eval-episodes 4 --out ppo")
