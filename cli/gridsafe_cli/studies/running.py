"""Checking a study, running what is left of it, and writing its report."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from gridsafe import GridSafeError, InputError
from gridsafe.errors import printable
from gridsafe.files import storage
from gridsafe.progress import Progress
from gridsafe.registry import added_worlds
from gridsafe.runs.folder import locked
from gridsafe.runs.frames import Frames
from gridsafe.runs.studies import StudyFolder, pending_mark
from gridsafe_cli.reports.comparison import Comparison
from gridsafe_cli.reports.writing import write_study
from gridsafe_cli.studies.jobs import Job
from gridsafe_cli.studies.plan import read_plan
from gridsafe_cli.studies.pool import Pool, worker_variables
from gridsafe_cli.studies.worker import Task

_SECONDS_BETWEEN_UPDATES = 0.5
_SHOWN = 4
_NEW_FOLDER = " An arm gets a new folder if you rename it, or delete its present one."


class Outcome(NamedTuple):
    # It is None if no run has finished.
    comparison: Comparison | None
    written: list[Path]
    failures: list[str]

    def require_all(self) -> Frames:
        if self.failures or not self.comparison:
            rest = "The report has the others" if self.comparison else "There is nothing to report"
            lines = "\n".join(self.failures[:_SHOWN])
            raise GridSafeError(
                f"{len(self.failures)} of the study's runs failed. {rest}, and the same command tries these "
                f"again. Each has a .log file beside its folder.\n{lines}"
            )
        return self.comparison.frames


def run_study(file: Path, out: Path, processes: int | None, progress: bool) -> Outcome:
    if processes is not None and (type(processes) is not int or processes < 1):
        raise InputError(f"processes must be a whole number above 0, not {processes!r}.")
    plan = read_plan(file.expanduser(), folder := StudyFolder(out))
    with Pool(worker_variables(plan.jobs, processes)) as pool:
        unfinished = _unfinished(pool, [*plan.jobs, *plan.dropped], progress)
        left = [job for job in unfinished if job.seed in plan.seeds]
        with locked(folder.path, "study", folder.exists()):
            folder.write(plan.arms, plan.seeds)
            waiting = {job.out for job in left}
            for job in plan.jobs:
                if job.out in waiting:
                    storage.save_text(pending_mark(job.out), "")
                else:
                    pending_mark(job.out).unlink(missing_ok=True)
            failures = list(_run(pool, folder, left, len(plan.jobs), progress))
            if len(failures) == len(plan.jobs):
                return Outcome(None, [], failures)
            comparison = Comparison(Frames([folder.path]), folder)
            return Outcome(comparison, write_study(comparison, out), failures)


def _unfinished(pool: Pool, jobs: Sequence[Job], progress: bool) -> list[Job]:
    """Checks every job. If any is refused, this raises with the first cause in each arm."""
    with TemporaryDirectory() as logs, Progress("Checking the arms", len(jobs), shown=progress) as bar:
        tasks = (Task(job, True, Path(logs, f"{n}.log"), added_worlds()) for n, job in enumerate(jobs))
        checks = [pool.submit(task, lambda share: None) for task in tasks]
        faults: dict[str, str] = {}
        for job, check in zip(jobs, checks, strict=True):
            # The other seeds of a refused arm would only say the same.
            if not check.cancelled() and (error := check.exception()):
                advice = _NEW_FOLDER * ("holds a different experiment" in str(error))
                faults.setdefault(job.arm, f"In the arm {job.arm!r}: {error}{advice}")
                for other, later in zip(jobs, checks, strict=True):
                    if other.arm == job.arm:
                        later.cancel()
            bar.advance(1)
    if faults:
        raise InputError("\n".join(faults.values()))
    return [job for job, check in zip(jobs, checks, strict=True) if not check.result()]


def _run(pool: Pool, folder: StudyFolder, jobs: Sequence[Job], total: int, progress: bool) -> Iterator[str]:
    """Runs the jobs, and yields a sentence for each that fails."""
    shares: dict[int, float] = {}
    running: dict[Future[Any], int] = {}
    for n, job in enumerate(jobs):
        task = Task(job, False, folder.log(job.arm, job.seed), added_worlds())
        running[pool.submit(task, partial(shares.__setitem__, n))] = n
    names = [f"{printable(job.arm)}, seed {job.seed}" for job in jobs]
    with Progress("Study", total, total - len(jobs), shown=progress) as bar:
        if len(jobs) < total:
            bar.say(f"{total - len(jobs)} of {total} runs have already finished.")
        while running:
            for future in wait(running, _SECONDS_BETWEEN_UPDATES, FIRST_COMPLETED).done:
                shares.pop(n := running.pop(future), None)
                if error := future.exception():
                    cause = printable(str(error))
                    storage.save_text(pending_mark(jobs[n].out), cause)
                    yield f"{names[n]}: {cause}"
                else:
                    pending_mark(jobs[n].out).unlink()
                bar.say(f"{names[n]}: " + (f"failed. {cause}" if error else "finished."))
            active, over = dict(shares), total - len(running)
            parts = (f"{names[n]} {share:.0%}" for n, share in list(active.items())[:_SHOWN])
            bar.update(over + sum(active.values()), "; ".join([f"{over}/{total} runs", *parts]))
