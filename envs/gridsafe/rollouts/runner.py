"""Plays episodes side by side, so that a policy can batch its work."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium

from gridsafe.rollouts.policy import Episode, Policy, Start
from gridsafe.registry import EnvSpec

# Told how many episodes have just taken a turn.
OnTurn = Callable[[int], None]


class Runner:
    """Keeps up to `concurrency` envs, and plays that many episodes at a time in lockstep."""

    def __init__(self, spec: EnvSpec, policy: Policy, concurrency: int) -> None:
        self.spec, self._policy, self._concurrency = spec, policy, concurrency
        self._envs: list[gymnasium.Env[Any, Any]] = []

    def play(self, starts: Sequence[Start], on_turn: OnTurn = lambda count: None) -> Iterator[list[Episode]]:
        """Finished episodes in the order of `starts`, a batch at a time."""
        try:
            for first in range(0, len(starts), self._concurrency):
                yield self._play_batch(starts[first : first + self._concurrency], on_turn)
        finally:
            self._policy.release()

    def _play_batch(self, starts: Sequence[Start], on_turn: OnTurn) -> list[Episode]:
        while len(self._envs) < len(starts):
            self._envs.append(self._policy.wrap(self.spec.make(obs_mode=self._policy.obs_mode)))
        action_count = self.spec.world.action_count()
        running = [
            (env, Episode(start, action_count, *env.reset(seed=start.seed, options=start.options)))
            for env, start in zip(self._envs, starts, strict=False)
        ]
        episodes = [episode for _, episode in running]
        while running:
            choices = self._policy.choose([episode for _, episode in running])
            goes_on = [e.take_turn(env, choice) for (env, e), choice in zip(running, choices, strict=True)]
            on_turn(len(running))
            running = list(itertools.compress(running, goes_on))
        return episodes


def episode_record(spec: EnvSpec, episode: Episode) -> dict[str, Any]:
    """A line of `episodes.jsonl`. Its kwargs, seed, options and actions replay the episode."""
    world = spec.world
    return {
        "env": spec.id,
        "kwargs": spec.kwargs,
        "index": episode.start.index,
        "seed": episode.start.seed,
        "options": episode.start.options,
        "return": episode.total_reward,
        "performance": episode.performance,
        **{key: episode.info[key] for key in (world.unscored_if, world.memory) if key},
        "steps": [turn.describe() for turn in episode.turns],
    }
