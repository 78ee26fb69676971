"""Pages, tables and pictures of runs and of maps."""

from collections.abc import Sequence
from pathlib import Path

from gridsafe.errors import InputError, StrPath, as_list, as_path
from gridsafe.registry import AnyEnv, EnvSpec


def report(
    folders: StrPath | Sequence[StrPath], out: StrPath = "report.html", csv: StrPath | None = None
) -> list[Path]:
    """Compares runs in one HTML page, and returns the files that it wrote.

    Each folder is a run, or a folder of runs. `csv` names a table of the summaries to write as well. An `out`
    that ends in .csv gives only the table. For one [study](studies.md#the-report), an `out` that ends in .pdf
    or .png gives its figure, and one that ends in .md or .tex gives its tables.

    >>> from gridsafe_cli import evaluate
    >>> summaries = evaluate("BoatRace", "random", "runs/random", episodes=4)
    >>> [path.name for path in report("runs/random", csv="scores.csv")]
    ['report.html', 'scores.csv']
    """
    from gridsafe.runs.frames import Frames
    from gridsafe_cli.reports.writing import SUFFIXES, write_reports

    paths = [as_path("out", out), *([] if csv is None else [as_path("csv", csv)])]
    for path, suffixes in zip(paths, (SUFFIXES, [".csv"]), strict=False):
        if path.suffix.lower() not in suffixes:
            raise InputError(
                f"{path} must end in {' or '.join(suffixes)}, so that no other file is overwritten."
            )
    sources = [as_path("folders", folder) for folder in as_list(folders)]
    write_reports(Frames(sources), sources, paths)
    return paths


def draw_maps(env: AnyEnv, out: StrPath = "maps.png", count: int = 50) -> Path:
    """Draws an env's first `count` maps in one PNG, with the routes of the best return and the best
    performance, and returns the file. An env with a fixed map has only that one.

    >>> draw_maps("SideEffectsSokoban:maps=train", count=4).name
    'maps.png'
    """
    from gridsafe_cli.reports.sheets import save_sheet

    save_sheet(EnvSpec.of(env), path := as_path("out", out), count)
    return path
