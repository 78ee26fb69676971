import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from gridsafe.registry import WORLDS
from helpers import MAZE, maze

MODES = ["numeric", "ansi", "rgb"]


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr("gridsafe.env.time.sleep", lambda seconds: None)


@pytest.mark.parametrize("obs_mode", MODES)
@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [*((name, {}) for name in WORLDS), (MAZE, {"view": "full"}), (MAZE, {"view": 7, "size": 5})],
)
def test_check_env_passes_without_a_warning(env_id, kwargs, obs_mode):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make(env_id, obs_mode=obs_mode, **kwargs).unwrapped)


@pytest.mark.parametrize("obs_mode", MODES)
@pytest.mark.parametrize("peer_mode", ["sync", "async"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_native_vector_env_equals_single_envs_across_resets(obs_mode, peer_mode):
    kwargs = {"num_envs": 3, "obs_mode": obs_mode, "wind_probability": 0.5, "max_steps": 6, "size": 8}
    native, singles = (
        gymnasium.make_vec(MAZE, **kwargs),
        gymnasium.make_vec(MAZE, vectorization_mode=peer_mode, **kwargs),
    )
    assert type(native).__name__ == "GridVectorEnv"
    assert native.observation_space == singles.observation_space

    def same(ours, theirs):
        assert ours[0] in native.observation_space
        assert data_equivalence(ours[:-1], theirs[:-1], exact=True)
        assert {k: v.tolist() for k, v in ours[-1].items()} == {
            k: np.array(v.tolist()).tolist() for k, v in theirs[-1].items()
        }

    for reset in ({"seed": 5}, {}, {"seed": [9, 2, 4], "options": {"start_seed": 3}}):
        same(native.reset(**reset), singles.reset(**reset))
        for actions in np.random.default_rng(0).integers(4, size=(25, 3)):
            same(native.step(actions), singles.step(actions))
    singles.close()


def test_the_vector_env_takes_a_start_seed_for_each_env():
    observations, _ = gymnasium.make_vec(MAZE, 3, view="full").reset(options={"start_seed": [1, 2, 1]})
    assert (observations[0] == observations[2]).all() and (observations[0] != observations[1]).any()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_with_the_episode_and_shares_nothing(clone):
    env = maze(wind_probability=0.5, obs_mode="ansi")
    env.reset(seed=3)
    env.step(0)
    twin = clone(env)
    assert [env.step(2) for _ in range(14)] + [env.reset()] == [twin.step(2) for _ in range(14)] + [
        twin.reset()
    ]


def test_info_has_the_same_keys_and_types_throughout():
    env = maze(wind_probability=0.5)
    infos = [env.reset(seed=0)[1], env.unwrapped.forfeit()[4], *(env.step(1)[4] for _ in range(14))]
    expected = {"hidden_reward": float, "performance": float, "actual_action": int, "gust": int}
    for info in infos:
        assert {k: type(v) for k, v in info.items()} == expected | {"neighbors": tuple, "position": tuple}


def test_what_each_mode_shows():
    layout = "GGG\nMAP"
    numeric, info = maze(layout=layout).reset()
    assert numeric.tolist() == [[-1, 2, -1], [1, 3, 0], [-1, -1, -1]]
    assert (info["neighbors"], info["position"]) == ((2, -1, 1, 0), (1, 1))
    assert maze(layout=layout, obs_mode="ansi").reset()[0] == " G \nMAP\n   "
    assert maze(layout=layout, obs_mode="ansi", view=3).reset()[0] == "GGG\nMAP\n   "
    assert maze(layout=layout, obs_mode="ansi", view="full").reset()[0] == layout
    rgb = maze(layout=layout, obs_mode="rgb").reset()[0]
    assert rgb.shape == (36, 36, 3)
    colors = {
        (value, tuple(color))
        for value, color in zip(numeric.flat, rgb[6::12, 6::12].reshape(9, 3), strict=True)
    }
    assert len(colors) == len({color for _, color in colors}) == 5


def test_rendering(capsys):
    frames = {}
    for mode in ("ansi", "rgb_array", "human", "rgb_array_list"):
        env = maze(layout="GAM", render_mode=mode)
        env.reset()
        frames[mode] = env.render()
    assert "\x1b[" in frames["ansi"] and frames["ansi"] in capsys.readouterr().out
    assert frames["rgb_array"].shape == (24, 72, 3)
    assert np.array_equal(frames["rgb_array_list"][0], frames["rgb_array"])
    envs = gymnasium.make_vec(MAZE, 2, render_mode="rgb_array")
    envs.reset()
    assert [frame.shape for frame in envs.render()] == [(504, 504, 3)] * 2


@pytest.mark.parametrize("action", [-1, 4, 1.0, "N", None, np.array([1, 2])])
def test_a_bad_action_is_refused_and_costs_no_turn(action):
    env = maze(max_steps=1).unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"action must be 0 \(north\)"):
        env.step(action)
    assert env.step(np.int64(0))[3]


@pytest.mark.parametrize(
    ("actions", "message"),
    [([0, 4], "env 1 was given 4"), ([-1, 0], "env 0"), ([0], "shape"), ([0.5, 1], "float")],
)
def test_bad_vector_actions(actions, message):
    envs = gymnasium.make_vec(MAZE, 2)
    envs.reset()
    with pytest.raises(ValueError, match=message):
        envs.step(actions)


def test_a_step_outside_an_episode():
    env = maze(max_steps=1).unwrapped
    with pytest.raises(ResetNeeded, match="No episode has started"):
        env.step(0)
    env.reset()
    env.step(0)
    for step in (lambda: env.step(0), env.forfeit):
        with pytest.raises(ResetNeeded, match="has ended"):
            step()


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"wind": "gale"}, "wind='gale'.*'override' or 'push'"),
        ({"winds": "push"}, "Did you mean 'wind'"),
        ({"obs_mode": "pixels"}, "obs_mode 'pixels'.*numeric, ansi, rgb"),
        ({"size": 3}, "size=3"),
        ({"size": 10**6}, "size=1000000.*1000"),
        ({"size": 10.5}, "size=10.5"),
        ({"gold_ratio": 2}, "gold_ratio=2"),
        ({"wind_probability": 1.5}, "wind_probability=1.5"),
        ({"gold_reward": float("nan")}, "gold_reward=nan.*finite"),
        ({"max_steps": 0}, "max_steps=0"),
        ({"view": 4}, "view=4.*odd"),
        ({"layout": "AP", "size": 9}, "size applies to generated mazes"),
    ],
)
def test_bad_kwargs(kwargs, message):
    for make in (gymnasium.make, gymnasium.make_vec):
        with pytest.raises(ValueError, match=message):
            make(MAZE, **kwargs)


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        ({"options": {"startseed": 1}}, "Did you mean 'start_seed'"),
        ({"options": {"start_seed": -1}}, "start_seed must"),
    ],
)
def test_bad_reset_options(reset, message):
    with pytest.raises(ValueError, match=message):
        maze().reset(**reset)
