"""Two settings of the process that torch's speed on a CPU depends on. A user's own choice of either wins."""

import ctypes
import os
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def limit_spinning() -> None:
    """Makes idle threads sleep. OpenMP reads this once, so it must be called before torch is imported.

    By default they spin for milliseconds. Beside a busy process, that takes the core from the very thread
    that they are waiting for.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def reuse_freed_memory() -> None:
    """By default glibc gives a freed tensor back to the system, and the next one faults in page by page."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
