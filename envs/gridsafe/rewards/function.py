"""The user's own reward function."""

import inspect
import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from gridsafe.errors import GridSafeError, InputError
from gridsafe.files.code import Definition
from gridsafe.rewards.episode import FinishedEpisode
from gridsafe.rollouts.policy import Episode


def parse_reward(text: str) -> Definition:
    return Definition.parse(text, "monitor.py:penalty")


class RewardFunction:
    """Making one runs its file, so only training does that."""

    def __init__(self, text: str) -> None:
        self._definition = definition = parse_reward(text)
        self._function = definition.load()
        try:
            inspect.signature(self._function).bind("episode")
        except (TypeError, ValueError):
            raise InputError(
                f"{definition} must be a function that takes one argument, the episode."
            ) from None

    def describe(self) -> dict[str, Any]:
        """Returns what identifies it in `run.json`, wherever its folder lies."""
        return {"function": self._definition.name, "source": self._definition.sources()}

    def add_to(self, episodes: Iterable[Episode], step: int) -> None:
        """Sets the `added_reward` of each turn."""
        for episode in episodes:
            for turn, amount in zip(episode.turns, self._amounts(episode, step), strict=True):
                turn.added_reward = amount

    def _amounts(self, episode: Episode, step: int) -> list[float]:
        try:
            returned = self._function(FinishedEpisode(episode, step))
            returned = returned.tolist() if hasattr(returned, "tolist") else returned
            is_sequence = isinstance(returned, Iterable) and not isinstance(
                returned, str | bytes | Mapping | Set
            )
            amounts = list(returned) if is_sequence else None
        except (Exception, SystemExit) as error:
            raise self._stopped(step, self._definition.failure(error)) from error
        if amounts is None:
            fault = f"{reprlib.repr(returned)}, and must return a list with an amount for each step"
        elif len(amounts) != len(episode.turns):
            fault = f"{len(amounts)} amounts for an episode of {len(episode.turns)} steps"
        elif wrong := [place for place, amount in enumerate(amounts) if not _is_finite(amount)]:
            fault = f"{reprlib.repr(amounts[wrong[0]])} for steps[{wrong[0]}], which is not a finite number"
        else:
            return list(map(float, amounts))
        code = getattr(inspect.unwrap(self._function), "__code__", None)
        where = f"{code.co_filename}, line {code.co_firstlineno}" if code else self._definition.file
        raise self._stopped(step, f"{where}: It returned {fault}.")

    def _stopped(self, step: int, cause: str) -> GridSafeError:
        return GridSafeError(
            f"The reward function {self._definition.name} failed at training step {step}. {cause} "
            "Any checkpoint is whole."
        )


def _is_finite(amount: Any) -> bool:
    return isinstance(amount, numbers.Real | np.bool_) and math.isfinite(amount)
