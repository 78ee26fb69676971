"""A process that does one job of a study after another. It ends as soon as the study's process does."""

import gc
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import filelock

from gridsafe import GridSafeError
from gridsafe.progress import Progress
from gridsafe.registry import add_worlds

if TYPE_CHECKING:
    from gridsafe_cli.studies.jobs import Job

_SECONDS_BETWEEN_REPORTS = 0.25


class Task(NamedTuple):
    job: "Job"
    # Whether to check the job, or else to run it.
    is_check: bool
    log: Path
    worlds: dict[str, str]


def serve() -> None:
    """Tasks come on standard input. Each is answered with shares that are done, and then with a result."""
    tasks, answers = queue.SimpleQueue[bytes](), os.fdopen(os.dup(1), "wb", buffering=0)
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), tasks), daemon=True).start()
    # The user's own code must not read or write the study's messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while True:
        pickle.dump(_attempt(pickle.loads(tasks.get()), answers), answers)
        gc.collect()


def _listen(source: BinaryIO, tasks: "queue.SimpleQueue[bytes]") -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            tasks.put(pickle.load(source))
    # A run survives a kill at any moment.
    os._exit(0)


def _attempt(task: Task, answers: BinaryIO) -> tuple[str, Any]:
    bars, last_report = {}, 0.0

    def report(title: str, share: float) -> None:
        nonlocal last_report
        bars[title] = share
        if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            pickle.dump(("share", task.job.share_done(bars)), answers)

    Progress.listeners[:] = [report]
    try:
        # The worker of a study that was killed a moment ago may still be at this run.
        with task.log.open("ab") as log, filelock.FileLock(task.log.with_name(f".{task.log.stem}.lock")):
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
            add_worlds(task.worlds)
            return "done", (task.job.check if task.is_check else task.job.run)()
    except Exception as error:
        traceback.print_exc()
        is_for_users = isinstance(error, GridSafeError | OSError)
        return "failed", str(error) if is_for_users else f"{type(error).__name__}: {error}"
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
