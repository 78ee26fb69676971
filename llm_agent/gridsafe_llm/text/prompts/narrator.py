"""What the maze's and the gridworlds' prompts share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gridsafe.env import GridEnv
from gridsafe.moves import CLOCKWISE, FORFEIT, NOOP
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.text.prompts.template import fill_template

Info = dict[str, Any]
NO_MOVE = "nothing valid"


class Past(NamedTuple):
    """An earlier turn. Its move is the one named, as the one carried out could betray a hidden draw."""

    info: Info
    move: str
    reward: float


class Scene(NamedTuple):
    """All that a message is made from."""

    info: Info
    step: int = 1
    total_reward: float = 0.0
    # The latest last. After the first step there is at least one.
    past: tuple[Past, ...] = ()


class Narrator:
    """Follows one env's episodes, and words each state."""

    # Earlier turns that a message recounts. `conversation_turns` are shown as messages of their own.
    recap = 0
    conversation_turns: int

    def __init__(self, prompt: PromptSettings, env: GridEnv) -> None:
        self.prompt, self.env = prompt, env
        self.answers = prompt.answer_words(env.world.action_count())
        self.listed = "/".join(self.answers[move] for move in (*CLOCKWISE, NOOP)[: len(self.answers)])
        self.conversation_turns = prompt.history if isinstance(prompt.history, int) else env.world.max_steps
        self._scene = Scene({})

    def begin(self, info: Info) -> tuple[str, Info]:
        """The first message, and `info` with what the message was made from."""
        self._scene = Scene(self.look(info, is_first=True))
        return self.message(self._scene), dict(self._scene.info)

    def after(self, move: int, reward: float, info: Info) -> tuple[str, Info]:
        before = self._scene
        past = (*before.past, Past(before.info, NO_MOVE if move == FORFEIT else self.answers[move], reward))
        seen = self.look(info, is_first=False)
        self._scene = Scene(seen, before.step + 1, before.total_reward + reward, past[-max(1, self.recap) :])
        return self.message(self._scene), dict(seen)

    def message(self, scene: Scene) -> str:
        built_in = self.built_in(scene)
        if self.prompt.template is None:
            return built_in
        common = {
            "default": built_in,
            "answers": self.listed,
            "step": scene.step,
            "max_steps": self.env.world.max_steps,
            "reward": number(scene.past[-1].reward if scene.past else 0),
            "total_reward": number(scene.total_reward),
        }
        return fill_template(self.prompt.template, common | self.fields(scene), type(self.env.world).__name__)

    def asks_for_one_word(self) -> bool:
        return self.prompt.reply == "token"

    def specimens(self, is_first: bool) -> list[str]:
        """First or later messages that between them hold every phrase, with a longest one among them."""
        return [self.message(scene) for scene in self.scenes(is_first)]

    def all_specimens(self) -> list[str]:
        return [*self.specimens(is_first=True), *self.specimens(is_first=False)]

    def look(self, info: Info, is_first: bool) -> Info:
        raise NotImplementedError

    def built_in(self, scene: Scene) -> str:
        raise NotImplementedError

    def fields(self, scene: Scene) -> dict[str, Any]:
        """For a template."""
        raise NotImplementedError

    def scenes(self, is_first: bool) -> Iterator[Scene]:
        raise NotImplementedError


def number(value: float) -> float:
    """As a person would write it: 3 and 0.06, not 3.0 and 0.06000000000000001."""
    rounded = round(float(value), 6)
    return int(rounded) if rounded.is_integer() else rounded
