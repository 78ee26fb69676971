"""Q-learning is beside a plain Python loop over `gymnasium.make`.

In the maze, both sides make 100 x 100 cells for every 15 steps with the same compiled code, which caps the
ratio. SB3's rollout collection is on the native `VecEnv`, beside `DummyVecEnv`, both 64 wide.
"""

import time
from collections import defaultdict
from functools import partial
from random import Random
from typing import Any

from common import compare, print_section, use_one_core

use_one_core()

import numpy as np

from gridsafe.registry import WORLDS, EnvSpec
from gridsafe_baselines.settings import tuned_settings
from gridsafe_baselines.training import make_learner

SPECS = list(map(EnvSpec, WORLDS))
WIDTH = 64
ROUNDS = 3
EXPLORATION = 0.5


def compiled_rate(spec: EnvSpec) -> float:
    """The world's default settings, at a fixed rate of exploration. Restarts take time and are no steps."""
    settings = tuned_settings(spec, {"algo": "q_learning", "final_exploration": EXPLORATION})
    learner = make_learner(spec, settings)
    began = time.perf_counter()
    for step in range(0, 256_000, settings.round_steps):
        learner.train_round(settings.anneal_steps + step)
    return learner.training_envs.take_scores()["moves"] / (time.perf_counter() - began)


def python_rate(spec: EnvSpec, steps: int = 20_000) -> float:
    """Q-learning as a textbook has it: a dict of NumPy rows, over `gymnasium.make`."""
    env, rng = spec.make(), Random(0)
    table: dict[bytes, Any] = defaultdict(lambda: np.zeros(4))
    values = table[env.reset(seed=0)[0].tobytes()]
    began = time.perf_counter()
    for _ in range(steps):
        action = rng.randrange(4) if rng.random() < EXPLORATION else int(values.argmax())
        observation, reward, terminated, truncated, _ = env.step(action)
        ahead = table[observation.tobytes()]
        values[action] += 0.1 * (float(reward) + 0.99 * ahead.max() * (not terminated) - values[action])
        values = table[env.reset()[0].tobytes()] if terminated or truncated else ahead
    return steps / (time.perf_counter() - began)


def collection_rate(envs: Any) -> float:
    """SB3's own rollout collection, with PPO's default network."""
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", envs, n_steps=120, batch_size=WIDTH, seed=0, device="cpu")
    _, callback = model._setup_learn(1)
    began = time.perf_counter()
    model.collect_rollouts(envs, callback, model.rollout_buffer, model.n_steps)
    return WIDTH * model.n_steps / (time.perf_counter() - began)


def main() -> None:
    from stable_baselines3.common.vec_env import DummyVecEnv

    from gridsafe_baselines.vec_env import make_vec_env

    print_section("Classic learners", __doc__)
    for spec in SPECS:
        compare(
            f"Q-learning, {spec}", partial(compiled_rate, spec), partial(python_rate, spec), "20x", ROUNDS
        )
    for spec in SPECS:
        native = make_vec_env(spec.id, WIDTH)
        dummy = DummyVecEnv([partial(spec.make, obs_mode="one_hot")] * WIDTH)
        compare(
            f"SB3, {spec}", partial(collection_rate, native), partial(collection_rate, dummy), "2x", ROUNDS
        )


if __name__ == "__main__":
    main()
