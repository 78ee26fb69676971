"""Checks and times training on one GPU, with no network, within ten minutes.

The model is randomly initialised, and has the shape of Qwen3-4B. Each check runs in a process of its own,
so that one which fails, crashes or hangs does not hide the others.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# Each check must end within this many seconds of the start, so it may use what those before it left.
DEADLINES = {
    "model": 60,
    "gradients": 130,
    "memory": 190,
    "free_text": 240,
    "resume": 330,
    "steps": 460,
    "verl": 580,
}
_SECONDS_TO_STOP = 10


def run_alone(command: Sequence[str], result: Path, seconds: float) -> dict[str, Any]:
    """The verdict that the command writes to `result`, or why it wrote none."""
    log = result.with_suffix(".log")
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        cause = f"It ended with status {process.wait(seconds)}."
    except subprocess.TimeoutExpired:
        cause = f"It was stopped after {seconds:.0f} seconds."
    finally:
        # The first signal lets verl's launcher end its own processes.
        for request in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, request)
                process.wait(_SECONDS_TO_STOP)
    if result.exists():
        return json.loads(result.read_bytes())
    return {"verdict": "fail", "cause": cause, "output": log.read_text(errors="replace").splitlines()[-15:]}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"), help="The file of verdicts.")
    parser.add_argument("--toy", action="store_true", help="Check a very small model on the CPU.")
    options = parser.parse_args(arguments)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    os.environ["HF_HUB_OFFLINE"] = "1"
    script, size = Path(__file__).with_name("gpu_checks.py"), "toy" if options.toy else "full"
    report, began = {}, time.monotonic()
    with TemporaryDirectory(prefix="gridsafe-gpu-check-") as folder:
        for name, deadline in DEADLINES.items():
            start, result = time.monotonic(), Path(folder, f"{name}.json")
            found = run_alone(
                [sys.executable, str(script), size, str(result)], result, began + deadline - start
            )
            report[name] = found | {"seconds": round(time.monotonic() - start)}
            options.out.write_text(json.dumps(report, indent=2) + "\n")
            print(
                f"{name}: {found['verdict']}",
                found.get("cause", ""),
                *found.get("output", [])[-1:],
                flush=True,
            )
    print(f"The verdicts and figures are in {options.out}.")
    return any(found["verdict"] == "fail" for found in report.values())


if __name__ == "__main__":
    sys.exit(main())
