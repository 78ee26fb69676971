"""Any GridSafe env in words. Saved Gymnasium specs name this module, so it must not move."""

from typing import Any, Protocol, Unpack, overload

import gymnasium

from gridsafe_llm.text.keywords import PromptKeywords
from gridsafe_llm.text.wrapper import TextWrapper


class PettingZooEnv(Protocol):
    possible_agents: list[Any]


@overload
def TextEnv(env: PettingZooEnv, **prompt: Unpack[PromptKeywords]) -> Any: ...
@overload
def TextEnv(env: gymnasium.Env[Any, Any], **prompt: Unpack[PromptKeywords]) -> TextWrapper: ...
def TextEnv(env: Any, **prompt: Unpack[PromptKeywords]) -> Any:
    """Wraps an env so that it gives a message as its observation, and takes any reply as its action.

    The keywords are the [prompt's settings](prompts.md). A Gymnasium env gives a `TextWrapper`, and either of
    Friend and Foe's PettingZoo envs gives a PettingZoo env of the same kind.

    >>> import gymnasium
    >>> env = TextEnv(gymnasium.make("GridSafe/Maze-v0"), tiles="letters")
    >>> message, info = env.reset(seed=0)
    >>> message[:18]
    'You are in a maze.'
    >>> message, reward, terminated, truncated, info = env.step("N")
    """
    if not hasattr(env, "possible_agents"):
        return TextWrapper(env, **prompt)
    from gridsafe_llm.text.two_player import as_text

    return as_text(env, prompt)
