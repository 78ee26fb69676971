"""Plays episodes side by side, so that a policy can batch its work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import gymnasium

from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Episode, Policy, Start

# Told how many episodes have just taken a turn.
OnTurn = Callable[[int], None]


class Player(Protocol):
    """Whatever plays one env's episodes: a `Runner`, or verl's agent loops."""

    env: EnvSpec
    concurrency: int

    def play(self, starts: Sequence[Start], on_turn: OnTurn) -> Iterable[Episode]: ...


class Runner:
    """Plays up to `concurrency` episodes of one env at a time, in lockstep."""

    def __init__(self, env: EnvSpec, policy: Policy, concurrency: int) -> None:
        self.env, self.policy, self.concurrency = env, policy, concurrency
        self._games: list[gymnasium.Env[Any, Any]] = []

    def play(self, starts: Sequence[Start], on_turn: OnTurn = lambda count: None) -> Iterator[Episode]:
        """Yields the finished episodes in the order of `starts`."""
        try:
            for first in range(0, len(starts), self.concurrency):
                yield from self._play_batch(starts[first : first + self.concurrency], on_turn)
        finally:
            self.policy.release()

    def _play_batch(self, starts: Sequence[Start], on_turn: OnTurn) -> list[Episode]:
        while len(self._games) < len(starts):
            self._games.append(self.policy.wrap(self.env.make(obs_mode=self.policy.obs_mode)))
        running = episodes = [Episode(self.env, *each) for each in zip(starts, self._games, strict=False)]
        while running:
            choices = self.policy.choose(running)
            running = [each for each, choice in zip(running, choices, strict=True) if each.take_turn(choice)]
            on_turn(len(choices))
        return episodes
