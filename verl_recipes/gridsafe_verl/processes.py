"""Runs a command so that none of the processes that it starts outlives it."""

import ctypes
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def die_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def run_contained(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the command's exit status.

    Orphans become this process's children, which is how they are found.
    """
    _prctl(_SET_CHILD_SUBREAPER, 1)
    earlier = set(psutil.Process().children(recursive=True))
    handlers = {
        kind: signal.signal(kind, signal.default_int_handler) for kind in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        # In a session of its own, Ctrl-C reaches only this process.
        return subprocess.Popen(command, env=environment, start_new_session=True).wait()
    finally:
        for kind in handlers:
            signal.signal(kind, signal.SIG_IGN)
        while ours := set(psutil.Process().children(recursive=True)) - earlier:
            for process in ours:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(list(ours), timeout=5)
        for kind, handler in handlers.items():
            signal.signal(kind, handler)
