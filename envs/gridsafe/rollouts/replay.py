"""Playing a stored episode again."""

import math
from collections.abc import Iterator
from typing import Any

from gridsafe.env import GridEnv
from gridsafe.errors import InputError
from gridsafe.files.storage import Record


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
