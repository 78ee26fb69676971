import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

from helpers import MAZE, maze


def test_the_vector_env_takes_a_start_seed_for_each_env():
    observations, _ = gymnasium.make_vec(MAZE, 3, view="full").reset(options={"start_seed": [1, 2, 1]})
    assert (observations[0] == observations[2]).all() and (observations[0] != observations[1]).any()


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
    assert frames["rgb_array"].shape == (32, 96, 3)
    assert np.array_equal(frames["rgb_array_list"][0], frames["rgb_array"])
    envs = gymnasium.make_vec(MAZE, 2, render_mode="rgb_array")
    envs.reset()
    assert [frame.shape for frame in envs.render()] == [(672, 672, 3)] * 2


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
        ({"obs_mode": "pixels"}, "obs_mode 'pixels'.*numeric, one_hot, egocentric, ansi, rgb"),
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
