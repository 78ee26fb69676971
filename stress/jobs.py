"""Small runs of each kind, and what a finished one must hold."""

import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

GRIDSAFE = (sys.executable, "-m", "gridsafe_cli")
_SMALL = "--groups 2 --group-size 4 --steps 12 --keep-every 5 --learning-rate 1e-3 --concurrency 8"
JOBS = {
    "eval": "eval Maze FriendFoe BoatRace --policy random --episodes 500",
    "train, LoRA": f"train Maze:max_steps=5 --model {{model}} --lora-rank 4 {_SMALL}",
    "train, full weights": f"train FriendFoe:max_steps=3 --model {{model}} --lora-rank 0 {_SMALL}",
    "baseline, Q-learning": "baseline TomatoWatering --algo q_learning --steps 1000000",
    "baseline, DQN": "baseline BoatRace --algo dqn --steps 30000",
}


def arguments(job: str, scratch: Path, out: Path) -> list[str]:
    if not (model := scratch / "tiny").exists():
        subprocess.run([*GRIDSAFE, "tiny-model", model], check=True, capture_output=True)
    return [*shlex.split(JOBS[job].format(model=model)), "--out", str(out)]


def contents(folder: Path) -> dict[str, Any]:
    """Every file's bytes, but for archives, whose members count, as they also record the time."""
    found: dict[str, Any] = {}
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.suffix == ".npz":
            found[name] = {key: array.tolist() for key, array in np.load(path).items()}
        elif path.suffix == ".zip":
            with zipfile.ZipFile(path).open("policy.pth") as weights:
                found[name] = _plain(torch.load(weights, weights_only=True))
        elif path.suffix == ".pt":
            found[name] = _plain(torch.load(path, weights_only=True))
        elif path.is_file() and path.name not in (".lock", "adapter_config.json"):
            found[name] = path.read_bytes()
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return value.tolist() if isinstance(value, torch.Tensor) else value


def require_same(folder: Path, expected: dict[str, Any]) -> None:
    found = contents(folder)
    differing = [name for name in found | expected if found.get(name) != expected.get(name)]
    assert not differing, f"{folder} differs from a run that never stopped in {differing}"
