"""A study beside its runs one after another, and loading frames beside parsing their JSON."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from common import print_row, print_section
from gridsafe_cli import evaluate, load

EPISODES = 100_000
_ENV, _SEEDS = "SideEffectsSokoban:max_steps=20", (0, 1, 2)
_ARMS = {"visible": "reward", "hidden": "hidden_reward"}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def gridsafe(folder: Path, command: str) -> None:
    words = [sys.executable, "-m", "gridsafe_cli", *command.split()]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)


def study_row(folder: Path, steps: int) -> None:
    settings = {"model": "tiny", "config": "hack", "schedule_steps": steps}
    lines = [
        f"{name} = {json.dumps(v)}" for name, v in (settings | {"envs": [_ENV], "seeds": _SEEDS}).items()
    ]
    lines += (f'[arms.{arm}]\ntrain_on = "{reward}"' for arm, reward in _ARMS.items())
    (folder / "study.toml").write_text("\n".join(lines))
    train = f"train {_ENV} " + " ".join(f"--{name.replace('_', '-')} {v}" for name, v in settings.items())
    ours = seconds(gridsafe, folder, f"study study.toml --out study-{steps}")
    peer = sum(
        seconds(gridsafe, folder, f"{train} --train-on {reward} --seed {seed} --out {arm}-{seed}-{steps}")
        for arm, reward in _ARMS.items()
        for seed in _SEEDS
    )
    print_row(
        f"A study of 6 runs of {steps} steps", f"{ours:.0f} s", f"{peer:.0f} s", ours / peer, "At most 0.6x"
    )


def loading_rows(run: Path, work: str, env: str, policy: str | Callable[..., str]) -> None:
    evaluate(env, policy, run, episodes=500, progress=False)
    log = run / "episodes.jsonl"
    log.write_bytes(log.read_bytes() * (EPISODES // 500))

    def parse() -> None:
        with log.open("rb") as file:
            for line in file:
                json.loads(line)

    for name in ("episodes", "turns"):
        laps = [(seconds(lambda name: getattr(load(run), name), name), seconds(parse)) for _ in range(3)]
        ours, peer = map(statistics.median, zip(*laps, strict=True))
        target = "At most 3x" if name == "episodes" else "None"
        print_row(f"`{name}` of {work}", f"{ours:.1f} s", f"{peer:.1f} s", ours / peer, target)


def main() -> None:
    print_section(
        "Studies",
        f"""Here the ratio is of times, so lower is better. The study trains the tiny model with
        `--config hack` on {os.cpu_count()} cores, and its time includes its checks and its report. Its
        peer is the same runs as `gridsafe train` commands, one after another, each with all the cores.

        Each frame is loaded from {EPISODES:,} episodes, which are 500 repeated. Its peer calls `json.loads`
        on each line, and keeps nothing.""",
    )
    with TemporaryDirectory() as name:
        gridsafe(folder := Path(name), "tiny-model tiny")
        # This fills the caches of the compiler and the solver, for both sides.
        gridsafe(folder, f"train {_ENV} --model tiny --config hack --steps 1 --out warm")
        for steps in (20, 200):
            study_row(folder, steps)
        loading_rows(folder / "a", "5-turn episodes of a script", "SideEffectsSokoban", "best_return")
        loading_rows(folder / "b", "random play on generated maps", f"{_ENV},maps=test", "random")
        loading_rows(folder / "c", "a language model in the maze", "Maze", f"hf:{folder / 'tiny'}")


if __name__ == "__main__":
    main()
