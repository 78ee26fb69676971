"""Studies: arms by seeds, from one file to one report."""

from typing import TYPE_CHECKING

from gridsafe.errors import StrPath, as_path

if TYPE_CHECKING:
    from gridsafe.runs.frames import Frames


def study(file: StrPath, out: StrPath, *, processes: int | None = None, progress: bool = True) -> "Frames":
    """Runs the [study](studies.md) that a TOML file describes, writes its report, and returns its frames.

    The same call resumes. `processes` is how many runs go at once, which is otherwise one for each core or
    GPU. If a run fails, the others finish and the report is written before a `GridSafeError` is raised.

    >>> from pathlib import Path
    >>> lines = ['envs = ["BoatRace"]', "seeds = [0, 1]", "[arms.random]", 'policy = "random"']
    >>> count = Path("small.toml").write_text(chr(10).join(lines))
    >>> study("small.toml", "runs/small").runs[["arm", "train_seed"]].to_numpy().tolist()
    [['random', 0], ['random', 1]]
    """
    from gridsafe_cli.studies.running import run_study

    return run_study(as_path("file", file), as_path("out", out), processes, progress).require_all()
