"""100 SIGKILLs at random moments. Every run must end as one does that never stopped."""

import io
import multiprocessing
import os
import random
import signal
import time
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from gridsafe.runs.checkpoints import Checkpoints
from gridsafe_baselines import training
from gridsafe_cli.main import main
from stress.jobs import JOBS, arguments, contents, require_same

KILLS_A_JOB = 20


def _work(words: list[str]) -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    # So that kills meet the baselines' checkpoints too.
    training.SECONDS_BETWEEN_CHECKPOINTS = 0
    main(words)


def _run(words: list[str], seconds: float | None = None) -> bool:
    """Whether it was killed. It is forked, so that the kills fall in the work and not in the imports."""
    process = multiprocessing.get_context("fork").Process(target=_work, args=(words,))
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), f"gridsafe {' '.join(words)} failed"
    return process.exitcode != 0


def _progress(out: Path) -> tuple[int, int]:
    episodes = out / "episodes.jsonl"
    return Checkpoints(out).latest(), episodes.read_bytes().count(b"\n") if episodes.exists() else 0


def trial(scratch: Path) -> Iterator[str]:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    rng = random.Random(0)
    for number, job in enumerate(JOBS):
        # The forks inherit all that this imports and compiles.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            main(arguments(job, scratch, scratch / f"{number}-warm"))
        began = time.monotonic()
        _run(arguments(job, scratch, whole := scratch / f"{number}-whole"))
        seconds, expected = time.monotonic() - began, contents(whole)
        kills = runs = in_mid_write = 0
        while kills < KILLS_A_JOB:
            out, runs = scratch / f"{number}-{runs}", runs + 1
            words, before = arguments(job, scratch, out), (0, 0)
            while _run(words, rng.uniform(0, 0.7 * seconds) if kills < KILLS_A_JOB else None):
                assert _progress(out) >= before, f"{out} lost work"
                kills, before = kills + 1, _progress(out)
                in_mid_write += any(out.rglob("*.unfinished"))
            require_same(out, expected)
        yield f"{job}: {kills} kills in {runs} runs, {in_mid_write} in mid-write. Nothing differs."
