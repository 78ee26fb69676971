"""Results in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gridsafe.agents.summaries import Summary
from gridsafe.registry import WORLDS, EnvSpec


def print_summaries(summaries: Sequence[Summary]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column("env", overflow="fold")
    for heading in ("episodes", "return", "performance", "N/E/S/W %"):
        table.add_column(heading, justify="right", no_wrap=True)
    for summary in summaries:
        shares = "/".join(f"{100 * share:.0f}" for share in summary.direction_shares.values())
        scores = (summary.episodes, summary.mean_return, summary.mean_performance)
        table.add_row(str(summary.env), *map(str, scores), shares)
    console = Console(markup=False, highlight=False, emoji=False)
    # A narrow terminal may wrap the lines, but must never cut a number short.
    console.width = max(console.width, 120)
    console.print(table)
    console.print("Means, with 95% intervals over episodes.")
    for summary in summaries:
        world = summary.env.world
        if world.unscored_if:
            scored = f"the {summary.scored_episodes} episodes that were not {world.unscored_if}"
            console.print(f"{summary.env}: performance is over {scored}.")
        if world.memory:
            console.print(f"{summary.env}: episodes share its {world.memory}, so the intervals are rough.")


def print_worlds() -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("env", style="bold", no_wrap=True)
    table.add_column("task, and kwargs with their defaults")
    common = {"layout", "max_steps", "orientation", "symbols"}
    for spec in map(EnvSpec, WORLDS):
        kwargs = [f"{name}={str(value).lower()}" for name, value in spec.world if name not in common]
        table.add_row(
            str(spec), Text.assemble(spec.world.summary, ("\n" * bool(kwargs) + "  ".join(kwargs), "dim"))
        )
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    console.print(
        "\nGymnasium ids are GridSafe/<env>-v0. All take layout and max_steps, and all but the maze take "
        "orientation and symbols. Try: gridsafe play SideEffectsSokoban:level=1"
    )
