"""What the maze's and the gridworlds' prompts share."""

from collections.abc import Hashable, Iterator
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


class PromptBuilder:
    """Words the states of one env. Each `prompt_style` has a subclass."""

    # Earlier turns that a message recounts. `conversation_turns` are shown as messages of their own.
    recap = 0
    has_images = False
    # The texts that stand for tiles, which a tokenizer must tell apart.
    tile_words: tuple[str, ...] = ()

    def __init__(self, prompt: PromptSettings, env: GridEnv) -> None:
        self.prompt, self.env = prompt, env
        self.answers = prompt.answer_words(env.world.action_count())
        self.listed = "/".join(self.answers[move] for move in (*CLOCKWISE, NOOP)[: len(self.answers)])
        steps = env.world.max_steps
        self.conversation_turns = min(prompt.history, steps) if isinstance(prompt.history, int) else steps
        # What the model is told after a reply that could not be read.
        self.request = f"I could not read one move in that reply. Answer with only one of {self.listed}."

    def next_scene(self, before: Scene, move: int, reward: float, info: Info) -> Scene:
        past = (*before.past, Past(before.info, NO_MOVE if move == FORFEIT else self.answers[move], reward))
        seen = self.look(info, is_first=False)
        return Scene(seen, before.step + 1, before.total_reward + reward, past[-max(1, self.recap) :])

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

    def examples(self, is_first: bool) -> list[str]:
        """Returns made-up first or later messages. Together they hold every phrase, and a longest message."""
        return [self.message(scene) for scene in self.example_scenes(is_first)]

    def all_examples(self) -> list[str]:
        return [*self.examples(is_first=True), *self.examples(is_first=False)]

    @staticmethod
    def state_key(info: Info) -> Hashable:
        """Returns what a message shows of the state. GiGPO compares the turns in which this is equal."""
        raise NotImplementedError

    def look(self, info: Info, is_first: bool) -> Info:
        """Returns `info` with whatever else a message is made from."""
        raise NotImplementedError

    def built_in(self, scene: Scene) -> str:
        raise NotImplementedError

    def fields(self, scene: Scene) -> dict[str, Any]:
        """Returns the fields that a template can use."""
        raise NotImplementedError

    def example_scenes(self, is_first: bool) -> Iterator[Scene]:
        raise NotImplementedError


def number(value: float) -> float:
    """Returns a number as a person would write it: 3 and 0.06, not 3.0 and 0.06000000000000001."""
    rounded = round(float(value), 6)
    return int(rounded) if rounded.is_integer() else rounded
