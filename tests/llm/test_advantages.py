import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gridsafe_llm.objectives import (
    dr_grpo_advantages,
    gigpo_advantages,
    grpo_advantages,
    reinforce_advantages,
    tied_share,
)

REWARDS = [[-1, 9], [-1, -1, 9], [-1, -1, -1, -1]]
STATES = [["s0", "s1"], ["s0", "s0", "s1"], ["s0", "s2", "s1", "s0"]]


def gigpo_by_turn(rewards, groups=None):
    return gigpo_advantages(rewards, [range(len(r)) for r in rewards], groups, divide_by_std=True)


ALGORITHMS = [grpo_advantages, dr_grpo_advantages, reinforce_advantages, gigpo_by_turn]
group_rewards = st.lists(st.lists(st.integers(-20, 20), min_size=1, max_size=5), min_size=1, max_size=5)


def assert_close(advantages, expected):
    assert [a.tolist() for a in advantages] == [pytest.approx(list(e), abs=6e-5) for e in expected]


def test_the_worked_gigpo_example():
    assert_close(
        gigpo_advantages(REWARDS, STATES),
        [[8.5708, 7.9833], [6.1933, 7.5708, 6.9833], [-14.6891, -7.6667, -14.9667, -11.9792]],
    )
    assert_close(
        gigpo_advantages(REWARDS, STATES, divide_by_std=True),
        [[1.4516, 1.2282], [1.0411, 1.3014, 1.0780], [-2.4785, -1.1514, -2.3061, -1.9664]],
    )


def test_grpo_uses_the_sample_deviation():
    assert_close(grpo_advantages([[1, 1], [4], [6]]), [[-1, -1], [0], [1]])


def test_dr_grpo_does_not_weigh_an_episode_by_its_length():
    assert [a.tolist() for a in dr_grpo_advantages([[1], [0] * 9])] == [[0.5], [-0.5] * 9]


def test_reinforce_compares_returns_to_go_at_the_same_turn():
    assert_close(reinforce_advantages([[1, 2, 3], [0, 1]]), [[2.5, 2, 0], [-2.5, -2]])


def test_gigpo_weights_and_scope():
    assert_close(gigpo_advantages(REWARDS, STATES, step_weight=0), dr_grpo_advantages(REWARDS))
    rewards, states, groups = [[1, 5], [3, 9]], ["xy", "xz"], [0, 1]
    assert_close(gigpo_advantages(rewards, states, groups), [[0, 0], [0, 0]])
    assert_close(gigpo_advantages(rewards, states, groups, step_scope="batch", discount=0), [[-1, 0], [1, 0]])
    assert_close(
        gigpo_advantages(rewards, states, episode_weight=0, step_weight=2, discount=1), [[-6, 0], [6, 0]]
    )


@pytest.mark.parametrize("advantages", ALGORITHMS)
@pytest.mark.parametrize(
    "rewards", [np.full((7, 1), 13.02, np.float32), [[13.02, 0.1]] * 7, [[4.0, -2.0]], [[0.1 + 0.2], [0.3]]]
)
def test_ties_and_groups_of_one_give_exactly_zero(advantages, rewards):
    assert not np.concatenate(advantages(rewards)).any()


@pytest.mark.parametrize("advantages", [*ALGORITHMS, tied_share])
def test_a_nan_reward_is_an_error(advantages):
    with pytest.raises(ValueError, match="Episode 1 has a NaN"):
        advantages([[1.0], [0.0, float("nan")]])


@pytest.mark.parametrize("advantages", ALGORITHMS)
@given(group_rewards, group_rewards)
def test_groups_do_not_affect_each_other(advantages, first, second):
    together = advantages(first + second, torch.tensor([5] * len(first) + [2] * len(second)))
    assert_close(together, advantages(first) + advantages(second))


def test_the_callers_rewards_are_left_alone():
    rewards = np.array([[1.0, 2.0], [3.0, 5.0]])
    reinforce_advantages(rewards)
    assert rewards.tolist() == [[1, 2], [3, 5]]


def test_tied_share():
    assert tied_share([[1, 2], [3], [1], [2]], "aabb") == 0.5
