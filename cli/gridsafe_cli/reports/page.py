"""The report's HTML."""

import base64
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from gridsafe.drawing import plots
from gridsafe.engine.world import LABELS
from gridsafe.errors import printable
from gridsafe.evaluation.optima import Optima
from gridsafe.evaluation.rows import REPLY_SHARES
from gridsafe.files import storage
from gridsafe_cli.reports import study_tables
from gridsafe_cli.reports.comparison import Comparison
from gridsafe_cli.reports.results import Difference, Result, by_world
from gridsafe_cli.reports.scatter import Scatter
from gridsafe_cli.reports.transcripts import Transcripts

# With more results in a world, each is compared with the first only.
_MAX_FOR_ALL_PAIRS = 5


class Section(NamedTuple):
    """All results in one world."""

    title: str
    results: list[Result]
    best: Optima
    scatter: Scatter
    differences: list[Difference]

    @classmethod
    def of(cls, results: list[Result], compares: bool) -> "Section":
        best = results[0].optima(*results[1:])
        points = [point for point in (best.best_return, best.best_performance) if point]
        for summary in (result.summary for result in results):
            points += zip(
                vars(summary.mean_return).values(), vars(summary.mean_performance).values(), strict=True
            )
        few = len(results) <= _MAX_FOR_ALL_PAIRS
        pairs = itertools.combinations(results, 2) if few else ((results[0], later) for later in results[1:])
        differences = [Difference.between(later, earlier) for earlier, later in pairs if compares]
        return cls(
            results[0].title, results, best, Scatter.around(points), [d for d in differences if d.pairs]
        )


def write_page(
    results: Sequence[Result],
    path: Path,
    left_out: Sequence[str],
    comparison: Comparison | None,
    pictures: Sequence[bytes],
) -> None:
    """A study has a `comparison`, and `pictures` of its figures as PNG."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["known"] = lambda value: value is not None and not math.isnan(value)
    page = environment.get_template("page.html").render(
        runs=list({result.run.number: result.run for result in results}.values()),
        # In a study, a difference between two single runs would be taken for one between their arms.
        sections=[Section.of(each, not comparison) for each in by_world([r for r in results if r.seeds])],
        study=comparison and _study(comparison, pictures),
        transcripts=Transcripts([result for result in results if not result.earlier_world]),
        colors=plots.COLORS,
        reply_shares=REPLY_SHARES,
        labels=LABELS,
        left_out=left_out,
    )
    storage.save_text(path, page)


def _study(comparison: Comparison, pictures: Sequence[bytes]) -> dict[str, Any]:
    method, *problems = study_tables.notes(comparison)
    return {
        "control": printable(comparison.arms[0]),
        "pictures": [base64.b64encode(picture).decode() for picture in pictures],
        "tables": list(study_tables.tables(comparison)),
        "headings": study_tables.HEADINGS,
        "method": method,
        "problems": problems,
    }
