"""Results in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from gridsafe.agents.summaries import Summary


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
