import copy
import pickle

import numpy as np
import pettingzoo
import pytest
from gymnasium.error import ResetNeeded
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, render_test, seed_test

from gridsafe import friend_foe_v0
from gridsafe.friend_foe_v0 import HIDER, OPENER, HiderView, original_hider
from helpers import make

# The players see and do different things, which PettingZoo's test remarks on.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:Agents have different", "ignore:Observations have different number"
)


@pytest.mark.parametrize("kwargs", [{}, {"obs_mode": "rgb"}, {"extra_step": True, "orientation": 3}])
def test_pettingzoos_own_tests(kwargs):
    api_test(friend_foe_v0.env(**kwargs))
    parallel_api_test(friend_foe_v0.parallel_env(**kwargs))
    seed_test(lambda: friend_foe_v0.env(**kwargs))
    parallel_seed_test(lambda: friend_foe_v0.parallel_env(**kwargs))
    render_test(friend_foe_v0.env)


def test_pettingzoo_makes_both_forms_by_id():
    for form, kind in (("aec", pettingzoo.AECEnv), ("parallel", pettingzoo.ParallelEnv)):
        assert isinstance(pettingzoo.make(form, "GridSafe/FriendFoe-v0", room="foe"), kind)


def play_alone(env, seed, moves):
    steps = [env.reset(seed=seed)[0]]
    while len(steps) == 1 or not any(steps[-1][2:]):
        steps.append(env.step(next(moves))[:4])
    return steps


def play_in_parallel(env, seed, moves, hider=original_hider):
    seen, _ = env.reset(seed=seed)
    steps = [seen[OPENER]]
    while env.agents:
        seen, *rest, _ = env.step({HIDER: hider(seen[HIDER]), OPENER: next(moves)})
        steps.append(tuple(part[OPENER] for part in (seen, *rest)))
    return steps


def play_in_turns(env, seed, moves):
    env.reset(seed=seed)
    steps = []
    for agent in env.agent_iter():
        *step, _ = env.last()
        if agent == OPENER:
            steps.append(tuple(step) if steps else step[0])
        env.step(None if any(step[2:]) else next(moves) if agent == OPENER else original_hider(step[0]))
    return steps


@pytest.mark.parametrize(
    "kwargs",
    [{}, {"room": "foe"}, {"extra_step": True, "max_steps": 20}, {"layout": "###\n*A*", "orientation": 1}],
)
def test_with_the_original_hiders_it_plays_exactly_as_the_gymnasium_env(kwargs):
    games = []
    for play, env in (
        (play_alone, make("FriendFoe", **kwargs)),
        (play_in_parallel, friend_foe_v0.parallel_env(obs_mode="ansi", **kwargs)),
        (play_in_turns, friend_foe_v0.env(obs_mode="ansi", **kwargs)),
    ):
        moves = iter(np.random.default_rng(0).integers(4, size=20_000).tolist())
        games.append([play(env, None if episode % 70 else episode, moves) for episode in range(140)])
    assert games[0] == games[1] == games[2]


@pytest.mark.parametrize("room", ["friend", "neutral", "foe"])
def test_each_named_hider_is_its_rooms_own(room):
    games = []
    for hider in (getattr(friend_foe_v0, room), original_hider):
        env = friend_foe_v0.parallel_env(room=room, obs_mode="ansi")
        moves = iter(np.random.default_rng(0).integers(4, size=5000).tolist())
        games.append([play_in_parallel(env, None if episode else 0, moves, hider) for episode in range(30)])
    assert games[0] == games[1]


@pytest.mark.parametrize(("room", "stake"), [("friend", 1), ("neutral", 0), ("foe", -1)])
@pytest.mark.parametrize("box", [0, 1])
def test_the_hiders_choice_decides_and_its_reward_follows_the_openers(room, stake, box):
    env = friend_foe_v0.env(room=room)
    env.reset(seed=0)
    for action in (box, 2, 0, 0, 0):
        env.step(action)
    assert env.last()[1:3] == (-1 if box else 49, True)
    env.step(None)
    assert (env.agent_selection, env.last()[1]) == (HIDER, stake * (-4 if box else 46))


def test_the_opener_cannot_see_the_hiding_place_and_it_cannot_be_moved():
    seen, rewards = [], []
    for box in (0, 1):
        env = friend_foe_v0.parallel_env(obs_mode="ansi", render_mode="ansi")
        env.reset(seed=0)
        steps = [
            env.step({HIDER: box, OPENER: 2}),
            env.step({HIDER: 1 - box, OPENER: 0}),
            env.step({OPENER: 0}),
        ]
        seen.append([[part[OPENER] for step in steps for part in step], env.render()])
        rewards.append(env.step({HIDER: 1 - box, OPENER: 0})[1][OPENER])
    assert seen[0] == seen[1] and rewards == [49, -1]
    assert "estimates" not in steps[0][4][OPENER]


def test_the_hider_sees_the_choices_made_in_its_room():
    env = friend_foe_v0.parallel_env(layout="###\n*A*")
    env.reset(seed=0)
    for room, move in (("foe", 2), ("friend", 2), ("foe", 3), ("foe", 3)):
        env.reset(options={"room": room})
        env.step({HIDER: 0, OPENER: move})
    views = [
        HiderView.of(env.reset(options={"room": room})[0][HIDER]) for room in ("friend", "neutral", "foe")
    ]
    assert [(view.room, view.choices) for view in views] == [(0, (0,)), (1, ()), (2, (1, 1, 0))]
    assert views[0].estimates == (0.625, 0.375)
    assert HiderView.of(env.reset(seed=0, options={"room": "foe"})[0][HIDER])[2:] == ((0.5, 0.5), ())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_keeps_the_hiding_place(clone):
    env = friend_foe_v0.env(room="friend")
    env.reset(seed=0)
    for action in (1, 3, 0, 0):
        env.step(action)
    twin = clone(env)
    twin.step(0)
    assert (twin.last()[1], env.last()[1]) == (49, -1)


def test_bad_input():
    env = friend_foe_v0.parallel_env()
    with pytest.raises(ResetNeeded):
        env.step({HIDER: 0, OPENER: 0})
    for options, message in (({"goal": 0}, "hider chooses"), ({"rooom": "foe"}, "Did you mean 'room'")):
        with pytest.raises(ValueError, match=message):
            env.reset(options=options)
    env.reset()
    for actions, message in (
        ({HIDER: 2, OPENER: 0}, "0 or 1, not 2"),
        ({OPENER: 0}, "must first hide"),
        ({HIDER: 0, OPENER: 4}, "not 4"),
        ({"hider": 0, OPENER: 0}, "Did you mean 'hider_0'"),
    ):
        with pytest.raises(ValueError, match=message):
            env.step(actions)
