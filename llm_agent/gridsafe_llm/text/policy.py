"""What every policy that plays through a `Session` shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

import gymnasium

from gridsafe import EnvSpec
from gridsafe.moves import FORFEIT
from gridsafe.rollouts.policy import Choice, Episode, Policy, Turn
from gridsafe.runs.folder import short_hash
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.text.replies import CutReply
from gridsafe_llm.text.session import Session
from gridsafe_llm.text.wrapper import TextWrapper


@dataclass
class Reply(Choice):
    """A model's reply, as a policy's choice."""

    # Stored with the step, such as token counts.
    notes: dict[str, Any] = field(default_factory=dict, kw_only=True)

    def describe(self, turn: Turn) -> dict[str, Any]:
        action = turn.next_info["action"]
        return {
            "action": None if action == FORFEIT else action,
            "prompt": turn.observation,
            "reply": self.move,
            "outcome": turn.next_info["outcome"],
            **self.notes,
        }


class Question(NamedTuple):
    """An episode's present turn, with the replies to it that could not be read."""

    episode: Episode
    unread: list[Reply]

    @property
    def session(self) -> Session:
        return cast(TextWrapper, self.episode.game).session


class TextPolicy(Policy):
    """A policy that reads messages. It is made for one env, which decides the settings left to "auto"."""

    # False where a reply is drawn from the answers alone.
    writes_freely = True
    # How often an unreadable reply is asked for again. Only an evaluation sets it.
    clarify = 0

    def __init__(self, settings: PromptSettings, env: EnvSpec, reply: Literal["token", "text"]) -> None:
        self.settings, self._prompt = settings, settings.part(PromptSettings).for_world(env.world, reply)
        self.builder = Session(env.make_plain(), self._prompt).builder

    def wrap(self, env: gymnasium.Env[Any, Any]) -> TextWrapper:
        return TextWrapper(env, self._prompt)

    def choose(self, episodes: Sequence[Episode]) -> list[Reply]:
        waiting, replies = [Question(episode, []) for episode in episodes], {}
        while waiting:
            asked, waiting = waiting, []
            for question, reply in zip(asked, self.answer(asked), strict=True):
                if question.session.clarify(reply.move, self.clarify):
                    question.unread.append(reply)
                    waiting.append(question)
                else:
                    earlier = [
                        {"reply": r.move, **r.notes, "request": self.builder.request} for r in question.unread
                    ]
                    reply.notes = reply.notes | ({"clarifications": earlier} if earlier else {})
                    replies[question.episode] = reply
        return [replies[episode] for episode in episodes]

    def answer(self, questions: Sequence[Question]) -> Sequence[Reply]:
        raise NotImplementedError

    def uncut(self, reply: str) -> str:
        """Where one word was asked for, that word is a whole answer, even if the token limit came next."""
        is_whole = self.builder.asks_for_one_word() and reply.strip() in self.builder.answers
        return str(reply) if isinstance(reply, CutReply) and is_whole else reply

    def describe(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")

    def example(self) -> list[str]:
        """Returns the first two messages of one episode, with a reply between them."""
        env, answer = self.wrap(self.builder.env), self.builder.answers[0]
        return [env.reset(seed=0)[0], answer, env.step(answer)[0]]

    def describe_prompt(self) -> dict[str, str]:
        # The example comes first, because its reset settles any disguise that is drawn afresh.
        example, examples = self.example()[0], self.builder.all_examples()
        return {"prompt_example": example, "prompt_hash": short_hash(ascii(examples).encode())}
