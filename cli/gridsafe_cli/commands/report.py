"""`gridsafe report`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe.registry import register_file
from gridsafe_cli.commands.options import add_worlds
from gridsafe_cli.reports import report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="Compare these runs, or the runs inside these folders.",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        default="report.html",
        help="Write the page here. (default: report.html)",
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="Also write the summaries here.")
    add_worlds(parser)


def run(worlds: list[str], **arguments: Any) -> None:
    for world in worlds:
        register_file(world)
    for path in report(**arguments):
        print(f"Wrote {path}")
