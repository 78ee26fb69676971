"""A policy whose replies come from a server or a function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from gridsafe import EnvSpec, InputError
from gridsafe_llm.served.journal import Journal
from gridsafe_llm.served.truncation import PromptSize, TruncationGuard
from gridsafe_llm.text.policy import Question, Reply, TextPolicy
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.text.session import Messages

Ask = Callable[[Messages], str | Reply]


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
        (episode, unread), messages = question, question.session.messages()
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
