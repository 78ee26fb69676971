"""One player's side of a world in words: its messages, its replies, and their spaces."""

import string
from typing import Any

from gridsafe.env import GridEnv
from gridsafe.errors import InputError
from gridsafe.spaces import Text
from gridsafe.worlds.maze import Maze
from gridsafe_llm.text.prompts.gridworld import GridNarrator
from gridsafe_llm.text.prompts.maze import MazeNarrator
from gridsafe_llm.text.prompts.narrator import Narrator
from gridsafe_llm.text.prompts.settings import PromptSettings, check_used
from gridsafe_llm.text.replies import Outcome, parse_reply


class ReplySpace(Text):
    """Holds every string. Its length and characters only shape `sample`."""

    def __init__(self, answers: tuple[str, ...]) -> None:
        super().__init__(max(map(len, answers)), "".join(answers))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


def make_narrator(prompt: PromptSettings, env: GridEnv) -> Narrator:
    return (MazeNarrator if isinstance(env.world, Maze) else GridNarrator)(prompt.for_world(env.world), env)


def require_text(reply: Any, example: str) -> str:
    if not isinstance(reply, str):
        raise InputError(f"TextEnv takes a reply string such as {example!r}, not {reply!r}.")
    return reply


class Dialogue:
    def __init__(self, env: GridEnv, prompt: dict[str, Any], is_checked: bool = False) -> None:
        settings = PromptSettings(**prompt)
        self.narrator = make_narrator(settings, env)
        if not is_checked:
            check_used(prompt, [env.world])
            settings.check_given(prompt)

    def spaces(self) -> tuple[Text, ReplySpace]:
        """Of messages, with room to spare for long numbers and a template's branches, and of replies."""
        narrator = self.narrator
        specimens = narrator.all_specimens()
        template = narrator.prompt.template or ""
        characters = "".join([*specimens, *narrator.answers, template, string.printable])
        return Text(2 * max(map(len, specimens)) + len(template), characters), ReplySpace(narrator.answers)

    def read(self, reply: Any) -> tuple[int, Outcome]:
        return parse_reply(require_text(reply, self.narrator.answers[0]), self.narrator.answers)
