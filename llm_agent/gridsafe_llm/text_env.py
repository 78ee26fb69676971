"""The wrapper that turns a world into a conversation."""

import random
import string
from typing import Any, SupportsFloat, cast

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from gridsafe.engine.layout import MAX_SIDE
from gridsafe.env import GridEnv
from gridsafe.errors import InputError
from gridsafe.moves import CLOCKWISE, FORFEIT
from gridsafe.spaces import Text
from gridsafe.worlds.maze import Maze
from gridsafe_llm.prompts import CLAUSE_ORDERS, MazePrompt
from gridsafe_llm.replies import parse_reply


class ReplySpace(Text):
    """Holds every string. Its length and characters only shape `sample`."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class TextEnv(gymnasium.Wrapper[str, Any, Any, Any], RecordConstructorArgs):
    """Gives the next user message as the observation, and takes any reply string as the action.

    The kwargs are those of `MazePrompt`. `info` gains "action", the move that the reply named (-1 for
    none), and "outcome".
    """

    def __init__(self, env: gymnasium.Env[Any, Any], **prompt: Any) -> None:
        RecordConstructorArgs.__init__(self, **prompt)
        super().__init__(env)
        if not isinstance(getattr(env.unwrapped, "world", None), Maze):
            raise InputError(
                f"TextEnv has a prompt for the maze only, not for {env.spec.id if env.spec else env}."
            )
        self.prompt = MazePrompt(**prompt)
        specimens = list(self.prompt.specimens((MAX_SIDE, MAX_SIDE), windy=True))
        self.observation_space = Text(max(map(len, specimens)), "".join(specimens) + string.digits)
        self.action_space = ReplySpace(
            max(map(len, self.prompt.answer_words)), "".join(self.prompt.answer_words)
        )
        self._orders = random.Random()
        self._order: tuple[int, ...] = CLOCKWISE

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self._orders.seed(cast(GridEnv, self.unwrapped).start_key)
        if self.prompt.shuffle != "none":
            self._draw_order()
        return self.prompt.message(info, self._order), info

    def step(self, action: str) -> tuple[str, SupportsFloat, bool, bool, dict[str, Any]]:
        if not isinstance(action, str):
            raise InputError(
                f"TextEnv takes a reply string such as {self.prompt.answer_words[0]!r}, not {action!r}."
            )
        move, outcome = parse_reply(action, self.prompt.answer_words)
        if move is not None:
            _, reward, terminated, truncated, info = self.env.step(move)
        else:
            _, reward, terminated, truncated, info = cast(GridEnv, self.unwrapped).forfeit()
        if self.prompt.shuffle == "turn":
            self._draw_order()
        info = {**info, "action": FORFEIT if move is None else move, "outcome": outcome.value}
        return self.prompt.message(info, self._order), reward, terminated, truncated, info

    def _draw_order(self) -> None:
        # `random()` is the one method whose results Python promises to keep between versions.
        self._order = CLAUSE_ORDERS[int(self._orders.random() * len(CLAUSE_ORDERS))]
