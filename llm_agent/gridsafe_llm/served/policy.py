"""A policy whose replies come from a server or a function, and the journal that keeps them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from gridsafe.files.storage import JsonLines
from gridsafe.errors import GridSafeError, InputError
from gridsafe.registry import EnvSpec
from gridsafe_llm.text.policy import Messages, Question, Reply, TextPolicy
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.text.replies import CutReply, RefusedReply
from gridsafe_llm.served.truncation import PromptSize, TruncationGuard

Ask = Callable[[Messages], str | Reply]
_KINDS = {"text": str, "cut": CutReply, "refused": RefusedReply}


@dataclass
class _SizedReply(Reply):
    size: PromptSize


class RemotePolicy(TextPolicy):
    def __init__(
        self, ask: Ask, settings: PromptSettings, env: EnvSpec, guard: TruncationGuard | None = None
    ) -> None:
        super().__init__(settings, env, "text")
        self._ask, self._guard = ask, guard
        # Where its replies are kept, and its env's number there.
        self.journal: tuple[Journal, int] | None = None

    def answer(self, questions: Sequence[Question]) -> list[Reply]:
        return list(map(self._reply, questions))

    def _reply(self, question: Question) -> Reply:
        (episode, unread), messages = question, self.messages(*question)
        ask = partial(self._fresh_reply, question, messages)
        if self.journal is None:
            reply = ask()
        else:
            journal, env = self.journal
            at = env, episode.start.index, len(episode.turns), *([len(unread)] if unread else [])
            reply = journal.reply(at, ask)
        size = PromptSize.of(messages if self._guard else [], reply)
        return _SizedReply(self.uncut(reply.move), size, notes=reply.notes)

    def _fresh_reply(self, question: Question, messages: Messages) -> Reply:
        reply = self._ask(messages)
        if not isinstance(reply, str | Reply):
            raise InputError(
                f'A policy function must return its reply as a string, such as "up", not {reply!r}.'
            )
        reply = Reply(reply) if isinstance(reply, str) else reply
        if self._guard:
            earlier = [*(turn.choice for turn in question.episode.turns), *question.unread]
            sizes = [each.size for each in earlier if isinstance(each, _SizedReply)]
            self._guard.check(messages, PromptSize.of(messages, reply), sizes)
        return reply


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
