"""Gymnasium's own wrappers and specs."""

import gymnasium
import pytest
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec as Spec
from pettingzoo.utils import BaseParallelWrapper

from gridsafe import InputError, friend_foe_v0
from gridsafe_llm import TextEnv

BOAT = "GridSafe/BoatRace-v0"


def length(env, action=0):
    env.reset(seed=0)
    return next(steps for steps in range(1, 1000) if env.step(action)[3])


def test_a_forfeit_is_a_step_to_every_wrapper():
    inner = wrappers.TransformReward(gymnasium.make(BOAT), lambda reward: 10 * reward)
    env = TextEnv(wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(inner, 3)))
    env.reset(seed=0)
    steps = [env.step("Hm.") for _ in range(3)]
    assert [(step[1], step[3]) for step in steps] == [(-10, False), (-10, False), (-10, True)]
    assert (steps[-1][4]["episode"]["r"], steps[-1][4]["episode"]["l"]) == (-30, 3)


def test_no_wrapper_turns_a_forfeit_into_a_move():
    plain = gymnasium.make(BOAT)
    env = TextEnv(wrappers.TransformAction(plain, lambda action: (action + 4) % 4, plain.action_space))
    first = env.reset(seed=0)[1]["board"]
    info = env.step("Hm.")[4]
    assert (info["actual_action"], info["board"]) == (-1, first)
    assert env.step("right")[1] == 2
    with pytest.raises(InputError, match="The action must be"):
        plain.step(-1)


@pytest.mark.parametrize("limit", [3, 300])
def test_max_episode_steps_is_honoured_and_survives_json(limit):
    env = TextEnv(gymnasium.make(BOAT, max_episode_steps=limit, orientation=1), history=0)
    for each in (env, gymnasium.make(Spec.from_json(env.spec.to_json()))):
        assert f"step 1 of {limit}." in each.reset()[0] and each.unwrapped.world.orientation == 1
        assert length(each, "Hm.") == limit
    for mode in ("sync", "vector_entry_point"):
        assert length(gymnasium.make_vec(BOAT, 1, mode, max_episode_steps=limit), [0]) == limit


def test_a_limit_that_could_never_be_reached_is_refused():
    with pytest.raises(InputError, match="max_steps=50"):
        gymnasium.make(BOAT, max_episode_steps=300, max_steps=50)
    assert length(gymnasium.make(BOAT, max_episode_steps=-1)) == 100


def test_a_pettingzoo_wrapper_is_never_silently_dropped():
    with pytest.raises(InputError, match="go round BaseParallelWrapper"):
        TextEnv(BaseParallelWrapper(friend_foe_v0.parallel_env()))
