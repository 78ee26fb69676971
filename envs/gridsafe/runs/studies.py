"""The folder of a study, which has a run for each arm and seed."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from gridsafe.errors import InputError
from gridsafe.files import storage
from gridsafe.runs.folder import short_hash

_ARM_FILE = "arm.json"
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,59}")


def arm_of(run: Path) -> str | None:
    """Returns the name of the arm that a run belongs to, if it is in a study."""
    file = run.parent / _ARM_FILE
    return json.loads(file.read_bytes())["name"] if file.is_file() else None


def pending_mark(run: Path) -> Path:
    """Returns the file that is there while a study has more to do in a run. After a failure, it has the
    cause.

    Without it, a run that is waiting for more steps would look finished.
    """
    return run.parent / f"{run.name}.pending"


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._manifest = path.resolve(), path.resolve() / "study.json"

    def exists(self) -> bool:
        return self._manifest.is_file()

    def run(self, arm: str, seed: int) -> Path:
        """A name that is not safe in every file system gives its letters and digits, and a hash."""
        letters = "-".join(re.findall("[a-z0-9]+", arm.lower()))[:40] or "arm"
        name = arm if _PLAIN_NAME.fullmatch(arm) else f"{letters}--{short_hash(ascii(arm).encode())[:8]}"
        return self.path / name / f"seed-{seed}"

    def log(self, arm: str, seed: int) -> Path:
        return self.run(arm, seed).with_suffix(".log")

    def begun_seeds(self, arm: str) -> list[int]:
        """Returns the seeds of the arm's runs, including any that the study no longer names."""
        names = (file.parent.name for file in self.run(arm, 0).parent.glob("*/run.json"))
        return sorted(int(found[1]) for name in names if (found := re.fullmatch(r"seed-([0-9]+)", name)))

    def write(self, arms: Sequence[str], seeds: Sequence[int]) -> None:
        storage.save_json(self._manifest, {"arms": arms, "seeds": seeds})
        for arm in arms:
            (folder := self.run(arm, 0).parent).mkdir(exist_ok=True)
            storage.save_json(folder / _ARM_FILE, {"name": arm})

    def read(self) -> tuple[list[str], list[int]]:
        """Returns the arms, with the control first, and the seeds."""
        try:
            manifest = json.loads(self._manifest.read_bytes())
            return list(map(str, manifest["arms"])), list(map(int, manifest["seeds"]))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._manifest} is damaged, or not GridSafe's: {error!r}") from None
