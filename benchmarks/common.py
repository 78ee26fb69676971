"""What the benchmarks share: one core, and the table that they print."""

import os
import platform
from pathlib import Path


def use_one_core() -> None:
    """Call before importing a library that starts threads."""
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def print_header() -> None:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    print(f"One core of {name}, Python {platform.python_version()}\n")
    print("| Work | GridSafe | Peer | Ratio | Target |\n|---|---|---|---|---|")


def print_row(work: str, ours: str, peer: str, ratio: float, target: str) -> None:
    print(f"| {work} | {ours} | {peer} | {ratio:.{1 + (ratio < 1)}f}x | {target} |", flush=True)
