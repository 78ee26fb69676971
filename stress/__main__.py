"""`python -m stress [TRIAL...]`. Each trial prints what it did, or fails an assertion."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

TRIALS = ("invariants", "fuzzing", "memory", "full_disk", "kills")

if __name__ == "__main__":
    os.environ["NUMBA_BOUNDSCHECK"] = os.environ["OMP_NUM_THREADS"] = "1"
    if not set(sys.argv[1:]) <= set(TRIALS):
        sys.exit(f"Choose from: {', '.join(TRIALS)}.")
    for name in sys.argv[1:] or TRIALS:
        with tempfile.TemporaryDirectory() as scratch:
            for line in importlib.import_module(f"stress.{name}").trial(Path(scratch)):
                print(f"{name}: {line}", flush=True)
