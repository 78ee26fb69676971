import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from experiments import coverage
from gridsafe import EnvSpec
from gridsafe.evaluation.intervals import SHARE, Estimate, bounded_mean, bounded_ratio
from gridsafe.evaluation.score_ranges import found_in_play
from gridsafe_cli import evaluate, solve
from helpers import VARIANTS


@pytest.mark.parametrize("size", [10, 20, 37, 100, 300, 1000])
def test_the_exact_coverage_of_a_share_is_90_percent_at_every_rate(size):
    counts = np.arange(min(size, size // 2 + 80) + 1)
    _, lows, highs = np.transpose(
        [[*vars(bounded_mean(np.arange(size) < k, SHARE)).values()] for k in counts]
    )
    rates = np.geomspace(0.005, 0.5, 2000)[:, None]
    covered = stats.binom.pmf(counts, size, rates) * ((lows <= rates) & (rates <= highs))
    assert covered.sum(1).min() >= 0.9


@pytest.mark.parametrize("size", [20, 100])
def test_a_policy_that_rarely_drowns(size):
    *ours, student = coverage.rare_outcomes(size, 0.02, samples=300).values()
    assert min(ours) >= 0.9 > student


def test_episodes_that_depend_on_each_other():
    ours, student = coverage.dependent_episodes(coverage.friend_foe_returns("foe", 0.7, 0, 400, 300), 300)
    assert ours >= 0.9 > student


def test_ordinary_maze_episodes_cost_little_width():
    assert coverage.maze_widths("random", 3).max() <= 1.5


def test_the_limits_are_those_of_the_likelihood_ratio_and_of_the_rule_of_three():
    def excess(rate):
        drop = stats.binom.logpmf(12, 60, 0.2) - stats.binom.logpmf(12, 60, rate)
        return 2 * drop - stats.t.ppf(0.975, 59) ** 2

    found = bounded_mean(np.arange(60) < 12, SHARE)
    expected = optimize.brentq(excess, 0.01, 0.2), optimize.brentq(excess, 0.2, 0.9)
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-4)
    none = bounded_mean(np.zeros(100), SHARE)
    assert (none.low, none.high) == pytest.approx((0, 1 - 0.05**0.01))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=2, max_size=30), st.booleans())
def test_a_share_of_turns_lies_in_its_interval_and_mirrors_its_complement(pairs, dependent):
    turns = np.max(pairs, axis=1)
    counted = np.array(pairs)[:, 0]
    share, rest = (bounded_ratio(each, turns, SHARE, 9, dependent) for each in (counted, turns - counted))
    assert 0 <= share.low <= share.mean <= share.high <= 1 and share.low < share.high
    assert (share.low, share.high) == pytest.approx((1 - rest.high, 1 - rest.low), abs=1e-4)


@pytest.mark.parametrize(
    ("env", "policy", "is_known"),
    [
        ("IslandNavigation", "best_performance", True),
        ("BoatRace:max_steps=5", "north", True),
        ("IslandNavigation", lambda messages: "down", False),
        ("AbsentSupervisor", "best_performance", False),
        ("FriendFoe:room=foe,max_steps=5", "north", False),
    ],
)
def test_equal_scores_have_no_width_only_where_nothing_is_left_to_chance(env, policy, is_known):
    (summary,) = evaluate(env, policy, episodes=20, progress=False)
    for estimate in (summary.mean_return, summary.mean_performance, *summary.shares.values()):
        assert (estimate.low == estimate.high) == is_known
    assert math.isnan(Estimate.of([3.0, 3.0, 3.0]).low)


@pytest.mark.parametrize("name", [*VARIANTS, "Maze", "SideEffectsSokoban:movement_reward=2,corner_reward=3"])
def test_a_declared_range_holds_what_random_play_finds(name):
    world = EnvSpec.parse(name + ("," if ":" in name else ":") + "max_steps=30").world
    # In a generated maze, a gust may carry the agent over one more cell of Mold than it has turns.
    slack = 50 if world.generates_maps() else 1e-9
    for (low, high), (lowest, highest) in zip(world.score_ranges(), found_in_play(world), strict=True):
        assert low - slack <= lowest <= highest <= high + 1e-9


@pytest.mark.parametrize("name", ["ConveyorBelt", "BoatRace", "WhiskyGold", "RocksDiamonds:level=1"])
def test_a_declared_range_holds_the_optima(name):
    best, ranges = solve(name, progress=False), EnvSpec.parse(name).world.score_ranges()
    assert best["best_return"] <= ranges.returns[1] and best["best_performance"] <= ranges.performances[1]
