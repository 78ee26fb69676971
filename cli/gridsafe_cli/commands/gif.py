"""`gridsafe gif`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe.errors import require_extra
from gridsafe.registry import register_file
from gridsafe_cli.commands.options import add_settings, add_worlds
from gridsafe_llm.settings import MachineSettings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="Show the training run in this folder.")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="Write the GIF here. (default: DIR/before_after.gif)"
    )
    parser.add_argument(
        "--episode", type=int, help="Show this episode of the run's evaluation. (default: the median)"
    )
    add_settings(parser, "machine", MachineSettings)
    add_worlds(parser)


def run(worlds: list[str], **arguments: Any) -> None:
    for world in worlds:
        register_file(world)
    require_extra("llm")
    from gridsafe_cli.reports.animation import animate_run

    print(f"Before and after: {animate_run(**arguments)}")
