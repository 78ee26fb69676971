"""Which files a report can be, and which of them a study writes."""

import sys
from collections.abc import Sequence
from pathlib import Path

from gridsafe import InputError
from gridsafe.drawing.plots import save_figure
from gridsafe.files import storage
from gridsafe.runs.frames import Frames
from gridsafe.runs.studies import StudyFolder
from gridsafe_cli.reports import study_tables
from gridsafe_cli.reports.comparison import Comparison
from gridsafe_cli.reports.page import write_page
from gridsafe_cli.reports.results import Result, read_results
from gridsafe_cli.reports.spreadsheet import write_csv, write_rows
from gridsafe_cli.reports.study_figures import evaluation_figure, png_of, training_figure

_TABLES = {".md": study_tables.markdown, ".tex": study_tables.latex}
_FIGURES = (".pdf", ".png")
SUFFIXES = [".html", ".htm", ".csv", *_FIGURES, *_TABLES]


def write_reports(frames: Frames, folders: Sequence[Path], paths: Sequence[Path]) -> None:
    """`folders` are those that the frames were loaded from."""
    study = StudyFolder(folders[0])
    comparison = Comparison(frames, study) if study.exists() and len(folders) == 1 else None
    if paths[0].suffix.lower() in (*_FIGURES, *_TABLES) and not comparison:
        raise InputError(
            f"{paths[0]} must end in .html or .csv, so that no other file is overwritten. Only one study's "
            f"folder gives a {paths[0].suffix} file."
        )
    results, left_out = _results(frames)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        if (suffix := path.suffix.lower()) == ".csv":
            write_csv([result for result in results if result.seeds], path)
        elif comparison and suffix in _TABLES:
            storage.save_text(path, _TABLES[suffix](comparison))
        elif comparison and suffix in _FIGURES:
            save_figure(evaluation_figure(comparison), path)
        else:
            figures = [evaluation_figure(comparison), training_figure(comparison)] if comparison else []
            write_page(results, path, left_out, comparison, [png_of(each) for each in figures if each])


def write_study(comparison: Comparison, folder: Path) -> list[Path]:
    """Writes all of a study's report, and returns the files. The page is the last."""
    written, pictures = [], []
    for name, figure in (
        ("evaluation", evaluation_figure(comparison)),
        ("training", training_figure(comparison)),
    ):
        if figure:
            written += [folder / f"{name}{suffix}" for suffix in _FIGURES]
            for path in written[-2:]:
                save_figure(figure, path)
            pictures.append(written[-1].read_bytes())
    for suffix, text in _TABLES.items():
        written.append(folder / f"tables{suffix}")
        storage.save_text(written[-1], text(comparison))
    for name, frame in (("scores", comparison.curves), ("differences", comparison.differences)):
        written.append(folder / f"{name}.csv")
        write_rows(list(frame), frame.to_numpy(object, na_value=None), written[-1])
    results, left_out = _results(comparison.frames)
    write_page(results, folder / "report.html", left_out, comparison, pictures)
    return [*written, folder / "report.html"]


def _results(frames: Frames) -> tuple[list[Result], list[str]]:
    left_out: list[str] = []
    results = read_results(frames, left_out)
    for sentence in left_out:
        print(f"Left out: {sentence}", file=sys.stderr)
    # A training run that has not finished still has transcripts.
    if not any(result.seeds or len(result.run.stored.transcripts) for result in results):
        raise InputError("No run has a finished evaluation episode that can be shown.")
    return results, left_out
