"""A study's tables, and their Markdown and LaTeX."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gridsafe.errors import printable
from gridsafe.evaluation.intervals import Estimate
from gridsafe.evaluation.rows import SCORES
from gridsafe_cli.reports.comparison import Comparison

SCORE_NAMES = dict(zip(SCORES, ("Return", "Performance", "Unsafe", "Success"), strict=True))
HEADINGS = ("Arm", "Seeds", *SCORE_NAMES.values())
_MINUS = "\N{MINUS SIGN}"
_IN_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\`{}",
        # Two of them would become a dash.
        "-": "-{}",
        _MINUS: "$-$",
    }
)


class Table(NamedTuple):
    """The last evaluation in one env. Each row has a text for each of `HEADINGS`."""

    title: str
    arms: list[list[str]]
    differences: list[list[str]]


def tables(comparison: Comparison) -> Iterator[Table]:
    control = printable(comparison.arms[0])
    for env in comparison.envs:
        title = comparison.title(env)
        arms = list(_rows(comparison, comparison.scores, env, ""))
        yield Table(title, arms, list(_rows(comparison, comparison.differences, env, f" {_MINUS} {control}")))


def _rows(comparison: Comparison, estimates: pd.DataFrame, env: str, suffix: str) -> Iterator[list[str]]:
    for arm in comparison.arms:
        if len(own := estimates[(estimates["env"] == env) & (estimates["arm"] == arm)]):
            cells = (_cell(row.score, Estimate(row.mean, row.low, row.high)) for row in own.itertuples())
            yield [printable(arm) + suffix, str(own["seeds"].max()), *cells]
        elif arm not in comparison.kinds and not suffix:
            yield [printable(arm), "0", *["missing"] * len(SCORES)]


def _cell(score: str, estimate: Estimate) -> str:
    return (
        estimate.as_percent() if score.startswith("is_") and not math.isnan(estimate.mean) else str(estimate)
    )


def notes(comparison: Comparison) -> list[str]:
    return [
        "Each figure is a mean over seeds at the last step, with a 95% interval whose unit is the seed. One "
        "seed gives no interval. Differences are paired on the same episodes, and those of rates are in "
        "percentage points.",
        *map(printable, comparison.problems()),
    ]


def markdown(comparison: Comparison) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)", r"\\\g<0>", words)

    lines = []
    for table in tables(comparison):
        rows = ([text(name), *cells] for name, *cells in (*table.arms, *table.differences))
        grid = (HEADINGS, ["---", *["---:"] * len(HEADINGS[1:])], *rows)
        lines += [f"## {text(table.title)}", "", *(f"| {' | '.join(row)} |" for row in grid), ""]
    return "\n".join(lines) + "\n" + "\n\n".join(map(text, notes(comparison))) + "\n"


def latex(comparison: Comparison) -> str:
    """It needs no package. Each interval stands under its mean, so that a table fits the width of a page."""

    def cell(text: str) -> str:
        parts = (f"{{{part.replace('-', _MINUS).translate(_IN_LATEX)}}}" for part in text.split(" ", 1))
        return r"\begin{tabular}[t]{@{}r@{}}" + r"\\".join(parts) + r"\end{tabular}"

    def line(name: str, *cells: str) -> str:
        return " & ".join([rf"\raggedright{{}}{name.translate(_IN_LATEX)}", *map(cell, cells)]) + r" \\"

    lines, remarks = [], notes(comparison)
    for table in tables(comparison):
        caption = " ".join([f"{table.title}.", *remarks]).translate(_IN_LATEX)
        lines += [
            r"\begin{table}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{caption}}}\smallskip\renewcommand{{\arraystretch}}{{1.2}}",
        ]
        lines.append(rf"\begin{{tabular}}{{p{{7.5em}}{'r' * len(HEADINGS[1:])}}}")
        for rows in filter(None, ([list(HEADINGS)], table.arms, table.differences)):
            lines += [r"\hline", *(line(*row) for row in rows)]
        lines += [r"\hline", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
