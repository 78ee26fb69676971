"""Results that can be computed again, kept under a name that changes with all that they depend on."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from gridsafe.files import storage


def cache_path(name: str) -> Path:
    return Path(os.environ.get("GRIDSAFE_CACHE") or platformdirs.user_cache_dir("gridsafe")) / name


@contextmanager
def caching(name: str) -> Iterator[Path]:
    """Yields a place to write the file, which any number of processes may ask for at once."""
    path = cache_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock"), storage.atomic(path) as draft:
        yield draft


def recall(name: str) -> dict[str, Any]:
    """Returns what was kept under this name, or nothing if it cannot be read."""
    with (
        suppress(OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error),
        np.load(cache_path(name)) as stored,
    ):
        return dict(stored)
    return {}


def keep(name: str, arrays: Mapping[str, Any]) -> None:
    # Where the cache cannot be written, the result is as good.
    with suppress(OSError), caching(name) as draft:
        storage.save_arrays(draft, arrays)
