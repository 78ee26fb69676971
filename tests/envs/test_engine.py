import os
import subprocess
import sys

import numpy as np
import pytest
from coin_world import Coin

from gridsafe.env import GridEnv
from gridsafe.moves import EAST, NORTH
from gridsafe.vector import GridVectorEnv


def test_visible_draws_follow_the_start_seed_and_hidden_ones_the_seed():
    envs = GridVectorEnv(Coin, 2000)
    shared, shared_info = envs.reset(seed=0, options={"start_seed": 1})
    varied, varied_info = envs.reset(seed=0, options={"start_seed": range(2000)})
    assert (shared == shared[0]).all()
    assert varied[:, 0, 1].mean() == pytest.approx(0.5, abs=0.04)
    assert shared_info["heads"].mean() == pytest.approx(0.75, abs=0.04)
    assert (shared_info["heads"] == varied_info["heads"]).all()


def test_ending_on_the_last_step_is_terminated_and_not_truncated():
    env = GridEnv(Coin, max_steps=2)
    for second, flags in ((EAST, (True, False)), (NORTH, (False, True))):
        heads = env.reset(seed=1)[1]["heads"]
        env.step(EAST)
        _, reward, *ended, info = env.step(second)
        assert (reward, tuple(ended), info["performance"]) == (-1, flags, 10 * heads)


def test_episodes_of_different_lengths_restart_apart():
    envs = GridVectorEnv(Coin, 2)
    envs.reset(seed=0)
    steps = [envs.step(np.array([EAST, NORTH])) for _ in range(4)]
    assert [step[1].tolist() for step in steps] == [[-1, -1], [-1, -1], [0, -1], [-1, -1]]
    assert [step[2].tolist() for step in steps] == [
        [False, False],
        [True, False],
        [False, False],
        [False, False],
    ]


WORLD = """
import prices
from coin_world import *
from prices import TABLE, price

@rule
def step(constants, state, cells, outcomes, action):
    return price() + prices.TAX + TABLE[1], 0.0, action, False

class Shop(Coin):
    rules = Rules(start, step, drawn)
"""
PROBE = """
from gridsafe.engine.kernels import compile_rules
from gridsafe.env import GridEnv
from gridsafe.solver.solving import cache_name
from shop import Shop
env = GridEnv(Shop)
env.reset()
print(env.step(0)[1], all(kernel.stats.cache_hits for kernel in compile_rules(Shop.rules)))
print(cache_name(env.world), env.world.fingerprint(lasting=True))
"""


def test_compiled_rules_are_reused_until_anything_that_they_read_changes(tmp_path):
    (tmp_path / "shop.py").write_text(WORLD)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(
            [str(tmp_path), sys.modules["coin_world"].__file__.rpartition(os.sep)[0]]
        ),
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
    }

    hashes = []

    def run(price=1.0, tax=0.0, entry=0.0):
        # The values lie in a file that no rule names.
        (tmp_path / "values.py").write_text(f"import numpy\nTAX, TABLE = {tax}, numpy.array([0, {entry}])")
        source = f"from gridsafe.engine.world import rule\n@rule\ndef price():\n    return {price}\n"
        (tmp_path / "prices.py").write_text(f"from values import *\n{source}")
        words = subprocess.check_output([sys.executable, "-c", PROBE], env=environment, text=True).split()
        hashes.append(words[2:])
        return " ".join(words[:2])

    assert [run(), run()] == ["1.0 False", "1.0 True"]
    for damaged in ("*.nbc", "*.nbi"):
        for path in (tmp_path / "cache").rglob(damaged):
            path.write_bytes(b"")
        assert run() == "1.0 False"
    assert run() == "1.0 True"
    assert [run(price=2.0), run(tax=2.0), run(entry=3.0)] == ["2.0 False", "3.0 False", "4.0 False"]
    assert [len(set(column)) for column in zip(*hashes, strict=True)] == [4, 4]
