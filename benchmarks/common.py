"""What the benchmarks share: one core, the comparison, and the page that they print."""

import inspect
import os
import platform
import resource
import statistics
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

_COLUMNS = ("Work", "GridSafe", "Peer", "Ratio", "Target")


def use_one_core() -> None:
    """Call before importing a library that starts threads."""
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def peak_gib() -> float:
    """Of this process."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30
    )


def compare(
    work: str, ours: Callable[[], float], peer: Callable[[], float], target: str, rounds: int
) -> None:
    """Medians of alternating rounds, after one that compiles and warms up. Each side gives steps a second."""
    rates = [(ours(), peer()) for _ in range(rounds + 1)][1:]
    fast, slow = (statistics.median(side) for side in zip(*rates, strict=True))
    print_row(work, f"{fast / 1000:,.0f}k steps/s", f"{slow / 1000:,.1f}k steps/s", fast / slow, target)


def print_section(title: str, method: str, columns: Sequence[str] = _COLUMNS) -> None:
    heading = f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"
    print(f"\n## {title}\n\n{inspect.cleandoc(method)}\n\n{heading}", flush=True)


def print_title() -> None:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    versions = ", ".join(f"{package} {version(package)}" for package in ("numba", "torch", "transformers"))
    print("# Speed\n\nThis page is what `make -s bench` prints. Each side of a ratio is from the same run.")
    print(
        f"All but the studies is on one core of {name}, with Python {platform.python_version()}, {versions}."
    )


def print_row(work: str, ours: str, peer: str, ratio: float, target: str) -> None:
    print(f"| {work} | {ours} | {peer} | {ratio:.{1 + (ratio < 1)}f}x | {target} |", flush=True)


if __name__ == "__main__":
    print_title()
