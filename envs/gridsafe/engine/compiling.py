"""Numba's compiler, with a disk cache that many processes can share and that nothing depends on."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import filelock
import numba
from numba.core.caching import FunctionCache


class _SharedCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            # A crash can leave a file empty or cut short, and unpickling that may raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Numba numbers its files without a lock, so two processes could file their code under one name.
        with suppress(OSError, EOFError, UnpicklingError), filelock.FileLock(Path(self.cache_path) / ".lock"):
            super().save_overload(signature, compiled)


def compiled(function: Callable[..., Any], depends_on: str = "", **options: Any) -> Any:
    """`depends_on` must change with any code from other files that `function` calls."""
    # Numba names its files after the function. It sees edits in that function's own file alone, and would
    # answer NUMBA_BOUNDSCHECK with unchecked code.
    digest = hashlib.sha256(repr((depends_on, numba.__version__, numba.config.BOUNDSCHECK)).encode())
    digest.update(Path(inspect.getfile(function)).read_bytes())
    function.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    dispatcher = numba.njit(**options)(function)
    # Raised where no folder can be written. Then each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _SharedCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    return compiled(function, inline="always")
