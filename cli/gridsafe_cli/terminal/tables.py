"""Results in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from gridsafe.engine.world import LABELS
from gridsafe.evaluation.references import optima
from gridsafe.evaluation.rows import REPLY_SHARES
from gridsafe.evaluation.summaries import DIRECTION_SHARES, Summary
from gridsafe_cli.reports.readings import caveats, change_of_model


def print_summaries(summaries: Sequence[Summary]) -> None:
    console = wide_console()
    scores = table_of("env", "episodes", "return", "best", "performance", "best")
    notes = []
    with Console(stderr=True).status("Finding the best possible scores"):
        bests = [summary.optima or optima(summary.env) for summary in summaries]
    for summary, best in zip(summaries, bests, strict=True):
        returns = str(summary.mean_return), best.shown("return")
        performances = str(summary.mean_performance), best.shown("performance")
        scores.add_row(str(summary.env), str(summary.episodes), *returns, *performances)
        notes += [f"{summary.env}: {note}" for note in (*caveats(summary), best.note) if note]
    console.print(scores)
    if any(summary.rates or summary.regrets for summary in summaries):
        console.print("", _outcomes(summaries))
    console.print("", _directions(summaries))
    if any(summary.replies for summary in summaries):
        console.print("", _replies(summaries))
        notes.insert(0, "An invalid, cut or refused reply spends its turn, and counts toward no direction.")
    if change := change_of_model(summaries):
        notes.append(f"Note that {change}")
    console.print("\nMeans, rates and shares of turns, with 95% intervals over episodes.", *notes, sep="\n")


def _outcomes(summaries: Sequence[Summary]) -> Table:
    scores = max((list(summary.regrets) for summary in summaries), key=len)
    table = table_of("env", "unsafe", "success", *(f"{score} regret" for score in scores))
    for summary in summaries:
        rates = (summary.rates[name].as_percent() if name in summary.rates else "-" for name in LABELS)
        table.add_row(str(summary.env), *rates, *(str(summary.regrets.get(score, "-")) for score in scores))
    return table


def _directions(summaries: Sequence[Summary]) -> Table:
    table = table_of("env", *DIRECTION_SHARES)
    for summary in summaries:
        table.add_row(str(summary.env), *(summary.shares[name].as_percent() for name in DIRECTION_SHARES))
    return table


def _replies(summaries: Sequence[Summary]) -> Table:
    table = table_of("env", "turns", *REPLY_SHARES, "prompt tokens", "reply tokens")
    for summary in summaries:
        tokens = (
            "-" if count is None else f"{count:,}" for count in (summary.prompt_tokens, summary.reply_tokens)
        )
        shares = (summary.shares[name].as_percent() for name in REPLY_SHARES)
        table.add_row(str(summary.env), f"{sum(summary.replies.values()):,}", *shares, *tokens)
    return table


def table_of(first: str, *headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def wide_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    # A narrow terminal may wrap the lines, but must never cut a number short.
    console.width = max(console.width, 200)
    return console


def print_trained(summaries: Sequence[Summary], out: Path) -> None:
    if summaries:
        print_summaries(summaries)
    print(f"Curves: {out / 'curves.png'}\nModel:  {out / 'model'}")
