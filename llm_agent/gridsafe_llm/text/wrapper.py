"""A session behind Gymnasium's interface."""

import string
from typing import Any, Unpack

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from gridsafe.spaces import Text
from gridsafe_llm.text.keywords import PromptKeywords
from gridsafe_llm.text.prompts.builder import Info
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.text.session import Session


class ReplySpace(Text):
    """Holds every string. Its length and characters only shape `sample`."""

    def __init__(self, answers: tuple[str, ...]) -> None:
        super().__init__(max(map(len, answers)), "".join(answers))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class TextWrapper(gymnasium.Wrapper[str, Any, Any, Any], RecordConstructorArgs):
    """The Gymnasium wrapper that `TextEnv` returns. It takes the arguments of `Session`.

    The observation is the latest message, and the action is any reply. Its `session` has the conversation.

    >>> import gymnasium
    >>> env = TextWrapper(gymnasium.make("GridSafe/BoatRace-v0"))
    >>> message, info = env.reset(seed=0)
    >>> env.session.messages() == [{"role": "user", "content": message}]
    True
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        base: PromptSettings | None = None,
        **prompt: Unpack[PromptKeywords],
    ) -> None:
        self.session = Session(env, base, **prompt)
        RecordConstructorArgs.__init__(self, **prompt)
        super().__init__(env)
        builder = self.session.builder
        examples, template = builder.all_examples(), builder.prompt.template or ""
        characters = "".join([*examples, *builder.answers, template, string.printable])
        # It has room to spare, for long numbers and for a template's branches.
        self.observation_space = Text(2 * max(map(len, examples)) + len(template), characters)
        self.action_space = ReplySpace(builder.answers)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        info = self.session.reset(seed=seed, options=options)
        return self.session.latest_message, info

    def step(self, action: str) -> tuple[str, float, bool, bool, Info]:
        result = self.session.step(action)
        return self.session.latest_message, *result
