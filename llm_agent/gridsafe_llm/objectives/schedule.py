"""The one schedule, shared by the learning rate and the entropy weights."""

import math


def cosine_schedule(step: int, steps: int, speed: float = 1.0) -> float:
    """Falls from 1 at step 0 to 0 at step (steps - 1) / speed, and stays there."""
    return (1 + math.cos(math.pi * min(speed * step / max(steps - 1, 1), 1))) / 2
