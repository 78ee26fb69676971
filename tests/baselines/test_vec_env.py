from functools import partial

import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from gridsafe import EnvSpec
from gridsafe_baselines.vec_env import make_vec_env
from helpers import GRIDWORLDS


@pytest.mark.parametrize("name", ["Maze", *GRIDWORLDS])
def test_the_native_vec_env_plays_as_dummy_vec_env_does(name):
    spec = EnvSpec.parse(f"{name}:max_steps=12")
    ours = make_vec_env(name, 5, max_steps=12)
    peer = DummyVecEnv([partial(spec.make, obs_mode="one_hot")] * 5)
    for envs in (ours, peer):
        envs.seed(3)
    np.testing.assert_equal(ours.reset(), peer.reset())
    for actions in np.random.default_rng(0).integers(4, size=(40, 5)):
        np.testing.assert_equal(ours.step(actions), peer.step(actions))
        np.testing.assert_equal(ours.reset_infos, peer.reset_infos)
