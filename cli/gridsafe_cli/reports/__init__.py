"""Pages, tables and pictures of runs and of maps."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from gridsafe.errors import InputError, StrPath, as_list, as_path
from gridsafe.registry import AnyEnv, EnvSpec


def report(
    folders: StrPath | Sequence[StrPath], out: StrPath = "report.html", csv: StrPath | None = None
) -> list[Path]:
    """Compares runs in one HTML page, and returns the files that it wrote.

    Each folder is a run, or a folder of runs. `csv` names a table of the summaries to write as well. An `out`
    that ends in .csv gives only the table.

    >>> from gridsafe_cli import evaluate
    >>> summaries = evaluate("BoatRace", "random", "runs/random", episodes=4)
    >>> [path.name for path in report("runs/random", csv="scores.csv")]
    ['report.html', 'scores.csv']
    """
    from gridsafe_cli.reports.page import write_page
    from gridsafe_cli.reports.results import read_results
    from gridsafe_cli.reports.spreadsheet import write_csv

    left_out: list[str] = []
    page = partial(write_page, left_out=left_out)
    writers: dict[str, Callable[..., None]] = {".html": page, ".htm": page, ".csv": write_csv}
    paths = [as_path("out", out), *([] if csv is None else [as_path("csv", csv)])]
    for path, suffixes in zip(paths, (list(writers), [".csv"]), strict=False):
        if path.suffix.lower() not in suffixes:
            raise InputError(
                f"{path} must end in {' or '.join(suffixes)}, so that no other file is overwritten."
            )
    results = read_results([as_path("folders", folder) for folder in as_list(folders)], left_out)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        writers[path.suffix.lower()](results, path)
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
