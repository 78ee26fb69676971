"""The wrapper that turns a world into a conversation."""

from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from gridsafe.env import GridEnv
from gridsafe.errors import InputError
from gridsafe.moves import FORFEIT
from gridsafe_llm.text.session import Dialogue


class TextEnv(gymnasium.Wrapper[str, Any, Any, Any], RecordConstructorArgs):
    """Gives the next user message as the observation, and takes any reply string as the action.

    The kwargs are those of `PromptSettings`. After a step, `info` gains "action", the move that the reply
    named (-1 for none), and "outcome". Given either of Friend and Foe's PettingZoo envs, it returns a
    PettingZoo env of the same kind.
    """

    _is_checked = False

    def __new__(cls, env: Any = None, **prompt: Any) -> Any:
        if hasattr(env, "possible_agents"):
            from gridsafe_llm.text.two_player import as_text

            return as_text(env, prompt)
        return super().__new__(cls)

    def __init__(self, env: gymnasium.Env[Any, Any], **prompt: Any) -> None:
        if not isinstance(plain := getattr(env, "unwrapped", None), GridEnv):
            raise InputError(f"TextEnv wraps a single GridSafe env, not {env}.")
        RecordConstructorArgs.__init__(self, **prompt)
        super().__init__(env)
        self.dialogue = Dialogue(plain, prompt, self._is_checked)
        self.observation_space, self.action_space = self.dialogue.spaces()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        return self.dialogue.narrator.begin(info)

    def step(self, action: str) -> tuple[str, SupportsFloat, bool, bool, dict[str, Any]]:
        narrator, (move, outcome) = self.dialogue.narrator, self.dialogue.read(action)
        _, reward, terminated, truncated, info = (
            narrator.env.forfeit(through=self.env) if move == FORFEIT else self.env.step(move)
        )
        message, info = narrator.after(move, float(reward), info)
        return message, reward, terminated, truncated, info | {"action": move, "outcome": outcome.value}


class PolicyTextEnv(TextEnv):
    """A policy's settings were checked when they were given, and may now come from a stored run."""

    _is_checked = True
