"""Summaries as CSV."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridsafe.agents import storage
from gridsafe_cli.readings import FORFEITS, Optima, caveats, forfeit_share, optima
from gridsafe_cli.reports.results import Result

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_csv(results: Sequence[Result], path: Path) -> None:
    problems = {repr(result.problem): result.problem for result in results}
    bests = {key: optima(problem) for key, problem in problems.items()}
    rows = [_row(result, bests[repr(result.problem)]) for result in results]
    with (
        storage.atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(_cell, row.values()) for row in rows)


def _row(result: Result, best: Optima) -> dict[str, Any]:
    summary = result.summary
    row: dict[str, Any] = {"run": result.run.name, "policy": result.run.policy, "env": str(summary.env)}
    row |= {"episodes": summary.episodes, "scored_episodes": summary.scored_episodes}
    for name, estimate in (("return", summary.mean_return), ("performance", summary.mean_performance)):
        row |= {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        row[f"best_{name}"] = best.value(name)
    row |= {f"{kind}_share": forfeit_share(summary, kind) if summary.replies else None for kind in FORFEITS}
    notes = " ".join(["95% intervals over episodes.", *caveats(summary), best.note]).strip()
    return row | {
        "prompt_tokens": summary.prompt_tokens,
        "reply_tokens": summary.reply_tokens,
        "notes": notes,
    }


def _cell(value: Any) -> Any:
    """A quote keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value
