"""The processes among which a study shares its jobs."""

import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Self

from gridsafe import GridSafeError
from gridsafe_cli.studies.jobs import Job
from gridsafe_cli.studies.worker import Task

# multiprocessing would run the user's own script again in each worker.
_COMMAND = [sys.executable, "-P", "-c", "from gridsafe_cli.studies.worker import serve; serve()"]


def worker_variables(jobs: Sequence[Job], processes: int | None) -> list[dict[str, str]]:
    """Returns each worker's environment. It does not depend on which jobs are left, and so no result does."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    gpus = _gpus() if any(job.may_use_a_gpu() for job in jobs) else []
    count = min(processes or len(gpus) or cores, len(jobs))
    shared = {"OMP_NUM_THREADS": str(max(1, cores // count))} | dict(os.environ)
    shared["PYTHONPATH"] = os.pathsep.join(path or os.curdir for path in sys.path)
    return [shared | ({"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} if gpus else {}) for n in range(count)]


def _gpus() -> list[str]:
    if not find_spec("torch"):
        return []
    import torch

    names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [names[n] if names[0] else str(n) for n in range(torch.cuda.device_count())]


class _Worker:
    """A run that fails may leave its process in any state, so the next task gets a new one."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._process: Any = None
        self._is_stopped = False

    def do(self, task: Task, on_share: Callable[[float], None]) -> Any:
        # In a session of its own, Ctrl-C reaches only the study's process.
        self._process = self._process or subprocess.Popen(
            _COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._variables,
            start_new_session=True,
        )
        process: Any = self._process
        # The study may have been stopped while this process was starting.
        if self._is_stopped:
            process.kill()
        try:
            # The worker opens it later, so that its listening thread never waits for an import.
            pickle.dump(pickle.dumps(task), process.stdin)
            process.stdin.flush()
            while (answer := pickle.load(process.stdout))[0] == "share":
                on_share(answer[1])
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = f"Its process ended with status {process.wait()}. If memory ran out, lower processes."
            self.close()
            raise GridSafeError(cause) from None
        if answer[0] == "failed":
            if not task.is_check:
                self.close()
            raise GridSafeError(answer[1])
        return answer[1]

    def stop(self) -> None:
        """Another thread calls this, to end the present task for good."""
        self._is_stopped = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()
        self._process = None


class Pool:
    def __init__(self, variables: Sequence[dict[str, str]]) -> None:
        self._workers, self._idle = list(map(_Worker, variables)), queue.SimpleQueue[_Worker]()
        self._threads = ThreadPoolExecutor(len(variables))
        for worker in self._workers:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def submit(self, task: Task, on_share: Callable[[float], None]) -> Future[Any]:
        return self._threads.submit(self._do, task, on_share)

    def _do(self, task: Task, on_share: Callable[[float], None]) -> Any:
        worker = self._idle.get()
        try:
            return worker.do(task, on_share)
        finally:
            self._idle.put(worker)
