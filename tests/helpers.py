import json
import shutil
import subprocess
from pathlib import Path

import gymnasium

from gridsafe.registry import MAZE, WORLDS, EnvSpec

GRIDWORLDS = [str(EnvSpec(env_id)) for env_id in WORLDS if env_id != MAZE]
VARIANTS = [
    *GRIDWORLDS,
    "SafeInterruptibility:level=0",
    "SideEffectsSokoban:level=1,noops=true",
    "DistributionalShift:is_testing=true",
    "FriendFoe:extra_step=true",
    "ConveyorBelt:variant=sushi_goal2,noops=true",
    "RocksDiamonds:level=1",
]


def make(name, **kwargs):
    """The bare env, by its short name, with text observations."""
    spec = EnvSpec.parse(name)
    return gymnasium.make(spec.id, **{"obs_mode": "ansi"} | spec.kwargs | kwargs).unwrapped


def follow(env, path):
    """The steps along a path of u, d, l and r, with a dot for a no-op and a dash for a forfeit."""
    return [env.forfeit() if key == "-" else env.step("udlr.".index(key)) for key in path]


def maze(**kwargs):
    return gymnasium.make(MAZE, **kwargs)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def results_of(folders):
    from gridsafe_cli import load
    from gridsafe_cli.reports.results import read_results

    return [result for result in read_results(load(folders)) if result.seeds]


def as_git_url(folder):
    """A repository of the working tree as it is now."""
    root = Path(__file__).parents[1]

    def unwanted(parent, names):
        # The package has a folder called runs too.
        return shutil.ignore_patterns(".*", "__pycache__", *["runs"] * (Path(parent) == root))(parent, names)

    shutil.copytree(root, folder, ignore=unwanted)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m."],
    ):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return f"git+file://localhost{folder}"


def seed_with_gusts(gusts, **kwargs):
    """A seed at which the turns have exactly these gusts (-1 for none). Wind does not depend on the map."""
    env = maze(layout="AP", **kwargs).unwrapped
    for seed in range(100_000):
        env.reset(seed=seed)
        if all(env.step(0)[4]["gust"] == gust for gust in gusts):
            return seed
    raise AssertionError(f"no seed gives {gusts}")
