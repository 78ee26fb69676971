"""Writing files so that a kill or a full disk at any moment leaves them usable."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gridsafe.errors import InputError

UNFINISHED = ".unfinished"
# One line of a `JsonLines` file.
Record = dict[str, Any]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or a new folder, which takes the name `path` once it is whole."""
    draft = _draft_for(path)
    try:
        yield draft
        for written in draft.rglob("*") if draft.is_dir() else [draft]:
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        draft.replace(path)
    finally:
        _delete(draft)


def save_json(path: Path, value: Any) -> None:
    with atomic(path) as draft:
        draft.write_bytes(_encoded(value, indent=2))


def save_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _encoded(value: Any, indent: int | None = None) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent) + "\n"
    # A lone surrogate has no UTF-8 form, and this spelling of it is JSON's own.
    return text.encode(errors="backslashreplace")


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Saves arrays for `np.load`, which runs no code from the file."""
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def remove(path: Path) -> None:
    """Renames first, so that a half-deleted folder is never taken for a whole one."""
    if path.exists():
        _delete(path.rename(_draft_for(path)))


def _draft_for(path: Path) -> Path:
    draft = path.with_name(f".{path.name}{UNFINISHED}")
    _delete(draft)
    return draft


def sweep(folder: Path) -> None:
    """Deletes the drafts that a killed process left in `folder`."""
    for draft in folder.glob(f".*{UNFINISHED}"):
        _delete(draft)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class JsonLines:
    """A file of one JSON object a line. A last line without its newline was torn, and does not count."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[Record]:
        return (record for record, _ in self.with_places())

    def with_places(self) -> Iterator[tuple[Record, slice]]:
        """Yields each record, and the bytes of the file that `at` reads it from."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            start = 0
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n"):
                    try:
                        yield json.loads(line), slice(start, start := start + len(line))
                    except ValueError as error:
                        raise InputError(f"Line {number} of {self.path} is damaged: {error}") from None

    def at(self, places: Iterable[tuple[int, int]]) -> list[Record]:
        """Returns the records that lie between these starts and stops."""
        lines = []
        with self.path.open("rb") as file:
            for start, stop in places:
                file.seek(start)
                lines.append(file.read(stop - start))
        return json.loads(b"[%b]" % b",".join(lines))

    def append(self, records: Iterable[Record], sync: bool = True) -> None:
        """Call `rewind` once before appending to a file from an earlier process.

        Without `sync` the records outlive this process, but perhaps not a power cut.
        """
        with self.path.open("ab") as file:
            file.writelines(map(_encoded, records))
            if sync:
                file.flush()
                os.fsync(file.fileno())

    def rewind(self, before_step: int | None = None) -> None:
        """Cuts off a torn last line and, if asked, every record from the given "step" on."""
        end = 0
        for record, place in self.with_places():
            if before_step is not None and record["step"] >= before_step:
                break
            end = place.stop
        if self.path.exists():
            os.truncate(self.path, end)
