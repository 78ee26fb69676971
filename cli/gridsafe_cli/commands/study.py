"""`gridsafe study`."""

from argparse import ArgumentParser
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE.toml", help="Run the study that this file describes."
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Store the runs and the report here. (default: runs/FILE)"
    )
    parser.add_argument(
        "--processes",
        type=int,
        metavar="N",
        help="Let this many runs go at once. (default: one for each GPU, or else for each core)",
    )


def run(file: Path, out: Path | None, processes: int | None) -> None:
    from gridsafe_cli.studies.running import run_study
    from gridsafe_cli.terminal.study_tables import print_comparison

    outcome = run_study(file, out or Path("runs", file.stem), processes, progress=True)
    if outcome.comparison:
        print_comparison(outcome.comparison)
    for path in outcome.written:
        print(f"Wrote {path}")
    outcome.require_all()
