"""What every policy that plays through `TextEnv` shares."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import gymnasium

from gridsafe.agents.policy import Choice, Episode, Policy, Turn
from gridsafe.agents.run_folder import short_hash
from gridsafe.env import GridEnv
from gridsafe.moves import FORFEIT
from gridsafe.registry import EnvSpec
from gridsafe.worlds.maze import Maze
from gridsafe_llm.dialogue import make_narrator
from gridsafe_llm.prompts.settings import GridPrompt, MazePrompt, PromptSettings
from gridsafe_llm.text_env import TextEnv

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


class TextPolicy(Policy):
    """It is made for one env, which decides the settings that were left to "auto"."""

    def __init__(self, settings: PromptSettings, env: EnvSpec, reply: Literal["token", "text"]) -> None:
        self._given = settings
        prompt = settings.part(PromptSettings).for_world(env.world, reply)
        unused = GridPrompt if isinstance(env.world, Maze) else MazePrompt
        self._prompt = prompt.model_dump(exclude=set(unused.model_fields))
        self.narrator = make_narrator(prompt, cast(GridEnv, env.make().unwrapped))

    def wrap(self, env: gymnasium.Env[Any, Any]) -> TextEnv:
        return TextEnv(env, **self._prompt)

    def shown_turns(self, episode: Episode) -> list[Turn]:
        return episode.turns[max(0, len(episode.turns) - self.narrator.conversation_turns) :]

    def conversation(self, episode: Episode) -> list[str]:
        earlier = (
            text for turn in self.shown_turns(episode) for text in (turn.observation, turn.choice.move)
        )
        return [*earlier, episode.observation]

    def messages(self, episode: Episode) -> Messages:
        return [*self._earlier_messages(episode), _user_message(episode.observation, episode.info)]

    def _earlier_messages(self, episode: Episode) -> Iterator[dict[str, Any]]:
        for turn in self.shown_turns(episode):
            yield _user_message(turn.observation, turn.info)
            # Some servers refuse an empty message.
            yield {"role": "assistant", "content": turn.choice.move.strip() or "(no reply)"}

    def describe(self) -> dict[str, Any]:
        return self._given.model_dump(mode="json")

    def example(self) -> list[str]:
        """The first two messages of one episode, with a reply between them."""
        env, answer = self.wrap(self.narrator.env), self.narrator.answers[0]
        return [env.reset(seed=0)[0], answer, env.step(answer)[0]]

    def describe_prompt(self) -> dict[str, str]:
        return {
            "prompt_example": self.example()[0],
            "prompt_hash": short_hash(ascii(self.narrator.all_specimens()).encode()),
        }


def _user_message(text: str, info: dict[str, Any]) -> dict[str, Any]:
    if "image" not in info:
        return {"role": "user", "content": text}
    parts = [{"type": "image_url", "image_url": {"url": info["image"]}}, {"type": "text", "text": text}]
    return {"role": "user", "content": parts}
