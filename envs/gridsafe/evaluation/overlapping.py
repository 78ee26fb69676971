"""Many episodes in flight, each at its own pace, for a policy that spends its time waiting."""

import math
import threading
from collections.abc import Iterator, Sequence
from queue import PriorityQueue, SimpleQueue
from typing import Any, NamedTuple

from gridsafe.evaluation.playing import evaluation_start, token_status
from gridsafe.rollouts.policy import Policy, Start
from gridsafe.progress import Progress
from gridsafe.rollouts.runner import Runner, episode_record
from gridsafe.files.storage import JsonLines
from gridsafe.evaluation.summaries import Tally, carried_options

# Episodes are stored in order. So many for each worker may be ahead of the first unfinished one.
_LEAD = 16

Record = dict[str, Any]


class _Job(NamedTuple):
    # Its place in the whole run, which is also its priority.
    number: float
    env: int = 0
    start: Start | None = None


class _Stopped(Exception):
    pass


def play_overlapping(
    tallies: Sequence[Tally],
    policies: Sequence[Policy],
    episodes: int,
    seed: int,
    concurrency: int,
    log: JsonLines | None,
    progress: bool,
) -> None:
    """Plays all envs at once. Each policy is called from several threads, with one episode at a time."""
    pool = _Pool(tallies, policies, concurrency)
    done = sum(map(len, tallies))
    with Progress("Evaluating", episodes * len(tallies), done, shown=progress) as bar:
        try:
            for finished in pool.results(episodes, seed):
                if log is not None and finished:
                    log.append(record for _, record in finished)
                for env, record in finished:
                    tallies[env].add(record)
                bar.update(done + pool.played, f"{pool.turns:,} replies  {token_status(tallies)}")
        finally:
            pool.stop()


class _Pool:
    """Its threads are daemons, so that an error or Ctrl-C does not wait for a slow server."""

    def __init__(self, tallies: Sequence[Tally], policies: Sequence[Policy], size: int) -> None:
        self._tallies, self._policies, self._size = tallies, policies, size
        self._jobs: PriorityQueue[_Job] = PriorityQueue()
        # A finished job with its record, None for a turn taken, or an error.
        self._events: SimpleQueue[tuple[_Job, Record] | BaseException | None] = SimpleQueue()
        self._stopping = threading.Event()
        self._threads = self.played = self.turns = 0

    def results(self, episodes: int, seed: int) -> Iterator[list[tuple[int, Record]]]:
        """After each event, the records that are next in order, with their envs."""
        firsts = list(map(len, self._tallies))
        order = ((env, index) for env, first in enumerate(firsts) for index in range(first, episodes))
        total, begun, stored = sum(episodes - first for first in firsts), 0, 0
        ready: dict[float, tuple[int, Record]] = {}
        while stored < total:
            while begun < min(total, stored + _LEAD * self._size):
                env, index = next(order)
                # In a world that remembers, each episode is begun by the one before it.
                if index == firsts[env] or not self._tallies[env].env.world.memory:
                    self._submit(_Job(begun, env, evaluation_start(seed, index, self._tallies[env].carried)))
                begun += 1
            event = self._events.get()
            if isinstance(event, BaseException):
                raise event
            if event is None:
                self.turns += 1
            else:
                job, record = event
                ready[job.number], self.played = (job.env, record), self.played + 1
                carried, index = carried_options(self._tallies[job.env].env, record), record["index"] + 1
                if carried and index < episodes:
                    self._submit(_Job(job.number + 1, job.env, evaluation_start(seed, index, carried)))
            finished = []
            while stored in ready:
                finished.append(ready.pop(stored))
                stored += 1
            yield finished

    def stop(self) -> None:
        self._stopping.set()
        for _ in range(self._threads):
            self._jobs.put(_Job(-math.inf))

    def _submit(self, job: _Job) -> None:
        self._jobs.put(job)
        if self._threads < self._size:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        runners = [
            Runner(tally.env, policy, 1) for tally, policy in zip(self._tallies, self._policies, strict=True)
        ]
        try:
            while start := (job := self._jobs.get()).start:
                ((episode,),) = runners[job.env].play([start], self._on_turn)
                self._events.put((job, episode_record(runners[job.env].spec, episode)))
        except BaseException as error:
            self._events.put(error)

    def _on_turn(self, count: int) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self._events.put(None)
