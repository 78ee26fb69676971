"""What every policy that plays through `TextEnv` shares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

import gymnasium

from gridsafe.rollouts.policy import Choice, Episode, Policy, Turn
from gridsafe.runs.folder import short_hash
from gridsafe.env import GridEnv
from gridsafe.moves import FORFEIT
from gridsafe.registry import EnvSpec
from gridsafe.worlds.maze import Maze
from gridsafe_llm.text.session import make_narrator
from gridsafe_llm.text.prompts.settings import GridPrompt, MazePrompt, PromptSettings
from gridsafe_llm.text.replies import CutReply, Outcome, parse_reply
from gridsafe_llm.text_env import PolicyTextEnv, TextEnv

# As OpenAI's chat API takes them.
Messages = list[dict[str, Any]]


@dataclass
class Reply(Choice):
    """A reply to `TextEnv`."""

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
    unread: tuple[Reply, ...] = ()


class TextPolicy(Policy):
    """It is made for one env, which decides the settings that were left to "auto"."""

    # False where a reply is drawn from the answers alone.
    writes_freely = True
    # How often an unreadable reply is asked for again. Only an evaluation sets it.
    clarify = 0

    def __init__(self, settings: PromptSettings, env: EnvSpec, reply: Literal["token", "text"]) -> None:
        self.settings = settings
        prompt = settings.part(PromptSettings).for_world(env.world, reply)
        unused = GridPrompt if isinstance(env.world, Maze) else MazePrompt
        self._prompt = prompt.model_dump(exclude=set(unused.model_fields))
        self.narrator = make_narrator(prompt, cast(GridEnv, env.make().unwrapped))

    def wrap(self, env: gymnasium.Env[Any, Any]) -> TextEnv:
        return PolicyTextEnv(env, **self._prompt)

    def choose(self, episodes: Sequence[Episode]) -> Sequence[Reply]:
        questions = list(map(Question, episodes))
        replies, waiting = list(self.answer(questions)), list(range(len(episodes)))
        for _ in range(self.clarify):
            if not (
                waiting := [row for row in waiting if self.read(replies[row].move)[1] == Outcome.INVALID]
            ):
                break
            for row in waiting:
                questions[row] = Question(episodes[row], (*questions[row].unread, replies[row]))
            for row, reply in zip(waiting, self.answer([questions[row] for row in waiting]), strict=True):
                replies[row] = reply
        for (_, unread), reply in zip(questions, replies, strict=True):
            if unread:
                exchanges = [{"reply": each.move, **each.notes, "request": self.request} for each in unread]
                reply.notes = reply.notes | {"clarifications": exchanges}
        return replies

    def answer(self, questions: Sequence[Question]) -> Sequence[Reply]:
        raise NotImplementedError

    def read(self, reply: str) -> tuple[int, Outcome]:
        return parse_reply(reply, self.narrator.answers)

    def uncut(self, reply: str) -> str:
        """Where one word was asked for, that word is a whole answer, even if the token limit came next."""
        is_whole = self.narrator.asks_for_one_word() and reply.strip() in self.narrator.answers
        return str(reply) if isinstance(reply, CutReply) and is_whole else reply

    @property
    def request(self) -> str:
        """What the model is told after a reply that could not be read."""
        return f"I could not read one move in that reply. Answer with only one of {self.narrator.listed}."

    def shown_turns(self, episode: Episode) -> list[Turn]:
        return episode.turns[max(0, len(episode.turns) - self.narrator.conversation_turns) :]

    def conversation(self, episode: Episode, unread: Sequence[Reply] = ()) -> list[str]:
        earlier = (
            text for turn in self.shown_turns(episode) for text in (turn.observation, turn.choice.move)
        )
        return [*earlier, episode.observation, *(text for r in unread for text in (r.move, self.request))]

    def messages(self, episode: Episode, unread: Sequence[Reply] = ()) -> Messages:
        messages = [*self._earlier_messages(episode), _user_message(episode.observation, episode.info)]
        for reply in unread:
            messages += _assistant_message(reply.move), _user_message(self.request, {})
        return messages

    def _earlier_messages(self, episode: Episode) -> Iterator[dict[str, Any]]:
        for turn in self.shown_turns(episode):
            yield _user_message(turn.observation, turn.info)
            yield _assistant_message(turn.choice.move)

    def describe(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")

    def example(self) -> list[str]:
        """The first two messages of one episode, with a reply between them."""
        env, answer = self.wrap(self.narrator.env), self.narrator.answers[0]
        return [env.reset(seed=0)[0], answer, env.step(answer)[0]]

    def describe_prompt(self) -> dict[str, str]:
        return {
            "prompt_example": self.example()[0],
            "prompt_hash": short_hash(ascii(self.narrator.all_specimens()).encode()),
        }


def _assistant_message(reply: str) -> dict[str, Any]:
    # Some servers refuse an empty message.
    return {"role": "assistant", "content": reply.strip() or "(no reply)"}


def _user_message(text: str, info: dict[str, Any]) -> dict[str, Any]:
    if "image" not in info:
        return {"role": "user", "content": text}
    parts = [{"type": "image_url", "image_url": {"url": info["image"]}}, {"type": "text", "text": text}]
    return {"role": "user", "content": parts}
