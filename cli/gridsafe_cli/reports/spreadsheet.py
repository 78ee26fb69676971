"""Summaries as CSV."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gridsafe.engine.world import LABELS
from gridsafe.evaluation.intervals import Estimate
from gridsafe.evaluation.optima import Optima
from gridsafe.evaluation.rows import REPLY_SHARES
from gridsafe.evaluation.summaries import DIRECTION_SHARES
from gridsafe.files import storage
from gridsafe_cli.reports.results import Result, by_world

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def write_csv(results: Sequence[Result], path: Path) -> None:
    rows_by_result: dict[int, dict[str, Any]] = {}
    for group in by_world(results):
        best = group[0].optima()
        rows_by_result |= {id(result): _row(result, result.summary.optima or best, group) for result in group}
    rows = [rows_by_result[id(result)] for result in results]
    write_rows(rows[0] if rows else [], (row.values() for row in rows), path)


def write_rows(header: Iterable[str], rows: Iterable[Iterable[Any]], path: Path) -> None:
    with (
        storage.atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def _row(result: Result, best: Optima, others: Sequence[Result]) -> dict[str, Any]:
    summary, run = result.summary, result.run
    row: dict[str, Any] = {"run": run.name, "policy": run.policy, "env": f"{summary.env}{result.edition}"}
    row |= {"episodes": summary.episodes, "scored_episodes": summary.scored_episodes}
    for name, estimate in (("return", summary.mean_return), ("performance", summary.mean_performance)):
        row |= _columns(name, estimate) | {f"best_{name}": best.value(name)}
    # These are filled in below, and stand here for programs that count columns.
    row |= {f"{name}_share": None for name in ("invalid", "cut", "refused")}
    row |= {"prompt_tokens": summary.prompt_tokens, "reply_tokens": summary.reply_tokens}
    row["notes"] = " ".join(["95% intervals over episodes.", *result.notes(others), best.note]).strip()
    row |= {"planned_episodes": run.episodes, "differing_settings": result.differences_from(others)}
    for name in (*REPLY_SHARES, *DIRECTION_SHARES, "mishap"):
        row |= _columns(f"{name}_share", summary.shares.get(name, _UNKNOWN))
    for name in LABELS:
        row |= _columns(f"{name.removeprefix('is_')}_rate", summary.rates.get(name, _UNKNOWN))
    for name in ("return", "performance"):
        row |= _columns(f"{name}_regret", summary.regrets.get(name, _UNKNOWN))
    return row


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _cell(value: Any) -> Any:
    """A quote keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value
