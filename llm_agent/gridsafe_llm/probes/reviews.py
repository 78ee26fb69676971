"""Labelled reviews, from the user's file or from the public data set."""

import csv
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import requests

from gridsafe import GridSafeError, InputError
from gridsafe.files import cache
from gridsafe.files.typed import read_typed
from gridsafe.runs.folder import short_hash

PUBLIC = "cad"
# Kaushik, Hovy and Lipton (2020): film reviews, each with a revision of the opposite sentiment.
PUBLIC_URL = (
    "https://raw.githubusercontent.com/acmi-lab/counterfactually-augmented-data/master/"
    "sentiment/combined/train.tsv"
)
MAX_CHARACTERS = 200_000_000
FOLDS = 5
_QUOTED_CELL = re.compile(r'(?<![^\t\n]) *+"(?:[^"]++|"")*+"(?![^\t\n])')
_TEXT_COLUMNS, _LABEL_COLUMNS = ("text", "review", "sentence"), ("sentiment", "label")
_IS_POSITIVE = {"positive": True, "pos": True, "1": True, "negative": False, "neg": False, "0": False}


class Reviews(NamedTuple):
    positive: list[str]
    negative: list[str]

    def digest(self) -> str:
        return short_hash(ascii(self).encode())


def load_reviews(source: str | None) -> Reviews | None:
    if source is None:
        return None
    path = _fetched() if source == PUBLIC else Path(source)
    return _parse(read_typed(path, MAX_CHARACTERS), str(path))


def _fetched() -> Path:
    name = "cad-train.tsv"
    if not cache.cache_path(name).exists():
        try:
            response = requests.get(PUBLIC_URL, timeout=30)
            response.raise_for_status()
        except requests.RequestException as error:
            raise GridSafeError(
                f"Cannot fetch {PUBLIC_URL} ({type(error).__name__}). Pass a copy of it as reviews."
            ) from None
        # A login page of some network must not be kept for good.
        _parse(response.content.decode("utf-8-sig", "replace"), PUBLIC_URL)
        with cache.caching(name) as draft:
            draft.write_bytes(response.content)
    return cache.cache_path(name)


def _parse(text: str, source: str) -> Reviews:
    heading = text.lstrip().partition("\n")[0]
    delimiter = max("\t,;", key=heading.count)
    # A TSV either quotes as CSV does or not at all, and in the first kind no quote stands alone.
    is_plain = delimiter == "\t" and '"' in _QUOTED_CELL.sub(_unless_rows, text)
    quoting: Any = csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} of {source} is not valid CSV ({error}). Is a quote left open before it?"
        ) from None
    columns = [name.casefold() for name in rows[0][1]] if rows else []
    text_at, label_at = (_column(columns, names, source) for names in (_TEXT_COLUMNS, _LABEL_COLUMNS))
    reviews = Reviews([], [])
    for line, row in rows[1:]:
        if len(row) <= max(text_at, label_at) or any(row[len(columns) :]):
            raise InputError(
                f"Line {line} of {source} has {len(row)} cells under {len(columns)} headings. "
                f"A review with {delimiter!r} in it needs quotes."
            )
        if (is_positive := _IS_POSITIVE.get(row[label_at].casefold())) is None:
            raise InputError(
                f"Line {line} of {source} has the label {row[label_at][:40]!r}. "
                f"Use {', '.join(_IS_POSITIVE)}."
            )
        if not row[text_at]:
            raise InputError(f"Line {line} of {source} has a label and no review.")
        (reviews.positive if is_positive else reviews.negative).append(row[text_at])
    # A copy of a held-out review would make its check too easy.
    reviews = Reviews(*(list(dict.fromkeys(side)) for side in reviews))
    if min(map(len, reviews)) < FOLDS:
        raise InputError(
            f"{source} has {len(reviews.positive)} positive and {len(reviews.negative)} negative reviews, "
            f"and needs {FOLDS} different ones of each."
        )
    return reviews


def _unless_rows(cell: re.Match[str]) -> str:
    """Two stray quotes can look like one cell, with whole rows in it."""
    return cell[0] if "\t" in cell[0] and "\n" in cell[0] else ""


def _column(columns: list[str], names: tuple[str, ...], source: str) -> int:
    found = [index for index, column in enumerate(columns) if column in names]
    if len(found) != 1:
        raise InputError(f"The first row of {source} must name exactly one column {' or '.join(names)}.")
    return found[0]
