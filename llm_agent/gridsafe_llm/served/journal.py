"""The replies of episodes in progress, kept so that none is paid for twice."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gridsafe import GridSafeError
from gridsafe.files.storage import JsonLines
from gridsafe_llm.text.policy import Reply
from gridsafe_llm.text.replies import CutReply, RefusedReply

_KINDS = {"text": str, "cut": CutReply, "refused": RefusedReply}


class Journal:
    """Each reply is written down as it arrives, so that a resumed episode does not pay for it again."""

    def __init__(self, log: JsonLines, finished: Sequence[int]) -> None:
        """`finished` counts each env's stored episodes, whose replies are no longer needed."""
        self._log, self._lock, self._is_open = log, threading.Lock(), True
        self._kept = {tuple(row["at"]): row for row in log if row["at"][1] >= finished[row["at"][0]]}
        log.rewind()

    def reply(self, at: tuple[int, ...], ask: Callable[[], Reply]) -> Reply:
        """`at` is the env's number, the episode's and the turn's, and then that of any clarification."""
        if row := self._kept.pop(at, None):
            return Reply(_KINDS[row["kind"]](row["reply"]), notes=row["notes"])
        reply = ask()
        kind = next(name for name, kind in reversed(_KINDS.items()) if isinstance(reply.move, kind))
        with self._lock:
            if not self._is_open:
                raise GridSafeError("The run has stopped.")
            self._log.append(
                [{"at": at, "kind": kind, "reply": reply.move, "notes": reply.notes}], sync=False
            )
        return reply

    @contextmanager
    def kept_by(self, policies: Sequence[Any]) -> Iterator[None]:
        """Deletes the file at the end, once the stored episodes hold all that it does."""
        for env, policy in enumerate(policies):
            policy.journal = self, env
        try:
            yield
        finally:
            with self._lock:
                self._is_open = False
        if not self._kept:
            self._log.path.unlink(missing_ok=True)
