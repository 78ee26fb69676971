"""Playing a stored episode again."""

import math
from collections.abc import Iterator
from typing import Any

from gridsafe.env import GridEnv
from gridsafe.errors import InputError
from gridsafe.files.storage import Record
from gridsafe.registry import EnvSpec


class Stage:
    """Gives the env in which each stored episode of `env` replays. It never generates a map."""

    def __init__(self, env: EnvSpec) -> None:
        self._spec, self._map = env, ""
        self._env: GridEnv | None = None

    def env_for(self, record: Record) -> GridEnv:
        if self._env is None or record.get("map", "") != self._map:
            world = self._spec.world.on_map(record["map"]) if "map" in record else self._spec.world
            self._env, self._map = GridEnv(type(world), **world.describe()), record.get("map", "")
        return self._env


def replay(env: GridEnv, record: Record, source: object) -> Iterator[dict[str, Any]]:
    """Yields the `info` of the reset and of each step. It raises if a step earns other rewards now."""
    yield env.reset(seed=record["seed"], options=record["options"])[1]
    for number, step in enumerate(record["steps"], 1):
        _, reward, terminated, truncated, info = (
            env.forfeit() if step["action"] is None else env.step(step["action"])
        )
        earned, stored = (reward, info["hidden_reward"]), (step["reward"], step["hidden_reward"])
        is_paid_alike = all(math.isclose(*pair, abs_tol=1e-9) for pair in zip(earned, stored, strict=True))
        if not is_paid_alike or (terminated or truncated) != (number == len(record["steps"])):
            raise InputError(
                f"Episode {record['index']} of {record['env']} in {source} does not replay: step {number} "
                f"was stored with the rewards {stored}, and now earns {earned} or ends the episode otherwise."
            )
        yield info
