"""Results in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gridsafe.agents.summaries import Summary
from gridsafe.registry import WORLDS, EnvSpec
from gridsafe_cli.readings import FORFEITS, caveats, forfeit_share, optima


def print_summaries(summaries: Sequence[Summary]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    # A narrow terminal may wrap the lines, but must never cut a number short.
    console.width = max(console.width, 200)
    scores = _table("episodes", "return", "best", "performance", "best", "N/E/S/W %")
    notes = []
    with Console(stderr=True).status("Finding the best possible scores"):
        bests = [optima(summary.env) for summary in summaries]
    for summary, best in zip(summaries, bests, strict=True):
        shares = "/".join(f"{100 * share:.0f}" for share in summary.direction_shares.values())
        cells = (
            summary.episodes,
            summary.mean_return,
            best.shown("return"),
            summary.mean_performance,
            best.shown("performance"),
        )
        scores.add_row(str(summary.env), *map(str, cells), shares)
        notes += [f"{summary.env}: {note}" for note in (*caveats(summary), best.note) if note]
    console.print(scores)
    if any(summary.replies for summary in summaries):
        console.print("", _replies(summaries))
        notes.insert(0, "An invalid, cut or refused reply spends its turn, and counts toward no direction.")
    console.print("\nMeans, with 95% intervals over episodes.", *notes, sep="\n")


def _replies(summaries: Sequence[Summary]) -> Table:
    table = _table("replies", *FORFEITS, "prompt tokens", "reply tokens")
    for summary in summaries:
        tokens = (
            "-" if count is None else f"{count:,}" for count in (summary.prompt_tokens, summary.reply_tokens)
        )
        shares = (f"{forfeit_share(summary, kind):.1%}" for kind in FORFEITS)
        table.add_row(str(summary.env), f"{sum(summary.replies.values()):,}", *shares, *tokens)
    return table


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column("env", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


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
