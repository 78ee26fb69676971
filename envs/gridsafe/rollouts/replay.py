"""Playing a stored episode again."""

import math
from collections.abc import Iterator
from typing import Any

from gridsafe.env import GridEnv
from gridsafe.errors import InputError


def replay(env: GridEnv, record: dict[str, Any], source: object) -> Iterator[None]:
    """Yields after the reset and after each step. Raises where a step earns other rewards than it did."""
    env.reset(seed=record["seed"], options=record["options"])
    yield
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
        yield
