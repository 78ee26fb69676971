"""The checkpoints of a training run."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError

from gridsafe.errors import GridSafeError, InputError
from gridsafe.files import storage

_NAME = re.compile(r"step-(\d+)")
# Its presence keeps a checkpoint for good, whatever `keep_every` is when the run is resumed.
_KEEP_MARK = "KEEP"


@contextmanager
def opening(checkpoint: Path) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, or for one that it refuses to run."""
    try:
        yield
    except GridSafeError:
        raise
    except Exception as error:
        # torch's message would advise loading the file in a way that runs it.
        cause = "it holds more than tensors" if isinstance(error, UnpicklingError) else repr(error)[:300]
        raise InputError(f"Cannot open the weights in {checkpoint}: {cause}.") from error


class Checkpoints:
    """`checkpoints/step-N` holds the model after N steps. A folder with that name is always whole."""

    def __init__(self, run: Path) -> None:
        self._folder = run / "checkpoints"
        self.final_model = run / "model"

    def path(self, step: int) -> Path:
        return self._folder / f"step-{step:06d}"

    def steps(self) -> list[int]:
        return sorted(
            int(found[1]) for path in self._folder.glob("*") if (found := _NAME.fullmatch(path.name))
        )

    def latest(self) -> int:
        """Returns the step of the latest checkpoint, or 0 if there is none."""
        return max(self.steps(), default=0)

    def add(self, step: int, write: Callable[[Path], None], keep: bool) -> None:
        self._folder.mkdir(exist_ok=True)
        with storage.atomic(self.path(step)) as draft:
            try:
                write(draft)
            except Exception as error:
                # Each library has an error of its own for a full disk, and torch's does not say so.
                free = shutil.disk_usage(self._folder).free // 10**6
                raise GridSafeError(
                    f"Cannot write {self.path(step)}, with {free:,} MB free on its disk: {error}"
                ) from error
            if keep:
                (draft / _KEEP_MARK).touch()
        self.tidy()

    def tidy(self) -> None:
        """Leaves the latest and those to keep. A killed process may not have got to this."""
        storage.sweep(self._folder)
        for older in map(self.path, self.steps()[:-1]):
            if not (older / _KEEP_MARK).exists():
                storage.remove(older)

    def publish(self) -> None:
        """Copies the latest model, without what only training needs, to where users look for it."""
        if not self.final_model.exists():
            with storage.atomic(self.final_model) as draft:
                for_training = shutil.ignore_patterns("optimizer.pt", "training.npz", _KEEP_MARK)
                shutil.copytree(self.path(self.latest()), draft, ignore=for_training)
