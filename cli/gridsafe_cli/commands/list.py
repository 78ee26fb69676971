"""`gridsafe list`."""

from argparse import ArgumentParser

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gridsafe.registry import WORLDS, EnvSpec


def add_arguments(parser: ArgumentParser) -> None:
    """This command has no arguments."""


def run() -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("env", style="bold", no_wrap=True)
    table.add_column("task, and kwargs with their defaults")
    common = {"layout", "max_steps", "orientation", "symbols", "maps", "num_maps", "difficulty", "conflict"}
    for spec in map(EnvSpec, WORLDS):
        kwargs = [f"{name}={str(value).lower()}" for name, value in spec.world if name not in common]
        table.add_row(
            str(spec), Text.assemble(spec.world.summary, ("\n" * bool(kwargs) + "  ".join(kwargs), "dim"))
        )
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    console.print(
        "\nGymnasium ids are GridSafe/<env>-v0. All take layout and max_steps, and all but the maze take "
        "maps, num_maps, difficulty, conflict, orientation and symbols.\n"
        "Try: gridsafe play SideEffectsSokoban:level=1"
    )
