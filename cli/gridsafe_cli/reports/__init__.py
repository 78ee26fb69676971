"""`gridsafe report`."""

from collections.abc import Sequence
from pathlib import Path

from gridsafe.errors import InputError


def report(
    folders: str | Path | Sequence[str | Path], out: str | Path = "report.html", csv: str | Path | None = None
) -> list[Path]:
    """Compare runs in one HTML file, or with an `out` that ends in .csv, in a table. Returns the files."""
    from gridsafe_cli.reports.page import write_page
    from gridsafe_cli.reports.results import read_results
    from gridsafe_cli.reports.spreadsheet import write_csv

    writers = {".html": write_page, ".htm": write_page, ".csv": write_csv}
    paths = [Path(out), *([] if csv is None else [Path(csv)])]
    if paths[0].suffix.lower() not in writers or any(path.suffix.lower() != ".csv" for path in paths[1:]):
        raise InputError(
            "out must end in .html or .csv, and csv in .csv, so that no other file is overwritten."
        )
    results = read_results(list(map(Path, [folders] if isinstance(folders, str | Path) else folders)))
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        writers[path.suffix.lower()](results, path)
    return paths
