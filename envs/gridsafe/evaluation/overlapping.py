"""Many episodes in flight, each at its own pace, for a policy that spends its time waiting."""

import threading
from collections.abc import Iterator, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from gridsafe.evaluation.playing import EvalPlan, independent_parts, play_records, token_status
from gridsafe.evaluation.summaries import Tally
from gridsafe.files.storage import Record
from gridsafe.progress import Progress
from gridsafe.rollouts.policy import Policy
from gridsafe.rollouts.runner import Runner

# Episodes are stored in order. So many for each worker may be ahead of the first unfinished one.
_LEAD = 16


class _Job(NamedTuple):
    # The place of its first episode in the whole run.
    place: int
    env: int
    indices: range


class _Stopped(Exception):
    pass


def play_overlapping(tallies: Sequence[Tally], policies: Sequence[Policy], plan: EvalPlan) -> None:
    """Plays all envs at once. Each policy is called from several threads, with one episode at a time."""
    pool, done = _Pool(tallies, policies, plan), sum(map(len, tallies))
    with Progress("Evaluating", plan.episodes * len(tallies), done, shown=plan.progress) as bar:
        try:
            for finished in pool.results():
                if plan.log is not None and finished:
                    plan.log.append(record for _, record in finished)
                for env, record in finished:
                    tallies[env].add(record)
                bar.update(done + pool.played, f"{pool.turns:,} replies  {token_status(tallies)}")
        finally:
            pool.stop()


class _Pool:
    """Its threads are daemons, so that an error or Ctrl-C does not wait for a slow server."""

    def __init__(self, tallies: Sequence[Tally], policies: Sequence[Policy], plan: EvalPlan) -> None:
        self._tallies, self._policies, self._plan = tallies, policies, plan
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        # A finished episode's place, env and record; None for a turn taken; or an error.
        self._events: SimpleQueue[tuple[int, int, Record] | BaseException | None] = SimpleQueue()
        self._stopping = threading.Event()
        self._threads = self.played = self.turns = 0

    def results(self) -> Iterator[list[tuple[int, Record]]]:
        """After each event, yields the records that are next in order, with their envs."""
        wanted = [(tally.env.world, range(len(tally), self._plan.episodes)) for tally in self._tallies]
        parts = ((env, part) for env, each in enumerate(wanted) for part in independent_parts(*each))
        total, begun, stored = sum(len(indices) for _, indices in wanted), 0, 0
        ready: dict[int, tuple[int, Record]] = {}
        while stored < total:
            while begun < min(total, stored + _LEAD * self._plan.concurrency):
                self._submit(job := _Job(begun, *next(parts)))
                begun += len(job.indices)
            event = self._events.get()
            if isinstance(event, BaseException):
                raise event
            if event is None:
                self.turns += 1
            else:
                ready[event[0]], self.played = event[1:], self.played + 1
            finished = []
            while stored in ready:
                finished.append(ready.pop(stored))
                stored += 1
            yield finished

    def stop(self) -> None:
        self._stopping.set()
        for _ in range(self._threads):
            self._jobs.put(None)

    def _submit(self, job: _Job) -> None:
        self._jobs.put(job)
        if self._threads < self._plan.concurrency:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        runners = [Runner(t.env, policy, 1) for t, policy in zip(self._tallies, self._policies, strict=True)]
        try:
            while (job := self._jobs.get()) and not self._stopping.is_set():
                runner, last = runners[job.env], self._tallies[job.env].last
                records = play_records(runner, self._plan.seed, job.indices, last, self._on_turn)
                for place, record in enumerate(records, job.place):
                    self._events.put((place, job.env, record))
        except BaseException as error:
            self._events.put(error)

    def _on_turn(self, count: int) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self._events.put(None)
