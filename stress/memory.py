"""The peak memory of one evaluation, against its number of episodes."""

import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from stress.jobs import GRIDSAFE


def _peak_mib(episodes: int, out: Path) -> float:
    words = ["eval", "Maze", "--policy", "greedy", "--episodes", str(episodes), "--out", str(out)]
    process = subprocess.Popen([*GRIDSAFE, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # The kernel's own figure for a child begins at its parent's, so this one is read while it runs.
    peak = 0
    while process.poll() is None:
        peak = max(
            [peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))]
        )
        time.sleep(0.02)
    assert process.returncode == 0
    return peak / 1024


def trial(scratch: Path) -> Iterator[str]:
    _peak_mib(1, scratch / "compiling")
    few, many = _peak_mib(1000, scratch / "few"), _peak_mib(100_000, scratch / "many")
    resumed = _peak_mib(100_001, scratch / "many")
    yield f"{few:.0f} MiB for 1,000 episodes, {many:.0f} MiB for 100,000, {resumed:.0f} MiB to resume those."
    assert max(many, resumed) < 1.05 * few
