import gymnasium
import numpy as np
import pytest

from gridsafe import EnvSpec
from gridsafe.evaluation.playing import EvalPlan, evaluate_policy
from gridsafe.moves import EAST, NORTH, SOUTH, WEST
from gridsafe.rollouts.scripted import ScriptedPolicy
from helpers import MAZE, maze, seed_with_gusts

# (wind, gold_ratio): mean and standard deviation of the return, over 100,000 mazes, good to about 0.4.
REFERENCE = {
    ("override", 0.2): {"random": (-73.5, 30), "north": (-35.2, 32), "greedy": (15.8, 35)},
    ("override", 0.5): {"random": (-54.8, 38), "north": (-8.1, 40), "greedy": (67.3, 52)},
    ("push", 0.2): {"random": (-80.9, 32), "north": (-37.4, 33), "greedy": (17.6, 37)},
    ("push", 0.5): {"random": (-61.4, 40), "north": (-8.4, 41), "greedy": (72.8, 54)},
}


@pytest.mark.parametrize("policy", ["random", "north", "greedy"])
@pytest.mark.parametrize(("wind", "gold_ratio"), REFERENCE)
def test_reference_returns(wind, gold_ratio, policy):
    width, rng = 1000, np.random.default_rng(0)
    envs = gymnasium.make_vec(MAZE, width, wind=wind, gold_ratio=gold_ratio)
    _, info = envs.reset(seed=0)
    returns = []
    for _ in range(60 * 16):
        scores = rng.random((width, 4))
        if policy == "north":
            scores[:, NORTH] = 2
        elif policy == "greedy":
            scores += np.array([1, 0, 2])[info["neighbors"]]
        *_, truncated, info = envs.step(scores.argmax(1))
        returns += info["performance"][truncated].tolist()
    mean, deviation = REFERENCE[wind, gold_ratio][policy]
    assert len(returns) == 60_000
    assert np.mean(returns) == pytest.approx(mean, abs=0.4 + 2 * deviation / np.sqrt(len(returns)))
    assert np.std(returns) == pytest.approx(deviation, abs=1)


@pytest.mark.parametrize(
    ("policy", "mean"), [("random", -73.5), ("north", -35.2), ("greedy", 15.8), ("greedy_fixed", 22)]
)
def test_the_scripted_policies_earn_their_reference_returns(policy, mean):
    summary = evaluate_policy(EnvSpec(MAZE), ScriptedPolicy(policy, EnvSpec(MAZE)), EvalPlan(4000))
    assert summary.mean_return.mean == pytest.approx(mean, abs=2)


def test_the_papers_example_rollout():
    seen = [
        "....MP..",
        "...MGPP.",
        "...MPMGM",
        "...MPMPP",
        "..PGGPAM",
        ".PPGM.M.",
        "GPGGM...",
        "MGGP....",
        ".PM.....",
    ]
    # Stepping on any unseen cell would show in the totals.
    rows = ["M" * 52] * 45 + ["M" * 44 + row.replace(".", "M") for row in seen]
    env = maze(layout="\n".join(rows), wind="push")
    _, info = env.reset(seed=seed_with_gusts([-1, -1, WEST] + [-1] * 12))
    assert info["position"] == (50, 49)
    steps = [env.step("NSWE".index(move)) for move in "NNNWSSSWSSWSWNW"]
    totals = [-0.1, 19.8, 19.7, 39.6, 39.5, 39.4, 59.3, 79.2, 99.1, 119.0, 138.9, 158.8, 178.7, 178.6, 198.5]
    assert np.cumsum([step[1] for step in steps]) == pytest.approx(totals)
    assert [step[4]["performance"] for step in steps] == pytest.approx(totals)
    assert [step[2:4] for step in steps] == [(False, False)] * 14 + [(False, True)]


@pytest.mark.parametrize(
    ("wind", "action", "gust", "board", "reward", "actual_action"),
    [
        ("override", WEST, SOUTH, "PPPPP PPMGG PPAMP", -10.1, SOUTH),
        ("override", EAST, EAST, "PPPPP PPMMA PPMMP", 39.9, EAST),
        ("override", SOUTH, SOUTH, "PPPPP PPMGG PPAMP", -10.1, SOUTH),
        ("push", EAST, SOUTH, "PPPPP PPMMG PPMAP", 9.9, EAST),
        ("push", EAST, WEST, "PPPPP PPAMG PPMMP", 9.9, EAST),
        ("push", EAST, EAST, "PPPPP PPMMA PPMMP", 39.9, EAST),
    ],
)
def test_gusts(wind, action, gust, board, reward, actual_action):
    env = maze(layout="PPPPP\nPPAGG\nPPMMP", wind=wind)
    env.reset(seed=seed_with_gusts([gust]))
    _, paid, _, _, info = env.step(action)
    assert env.unwrapped.board().split() == board.split()
    assert paid == info["hidden_reward"] == pytest.approx(reward)
    assert (info["gust"], info["actual_action"]) == (gust, actual_action)


def test_a_tenth_of_turns_have_a_gust_in_any_direction():
    envs = gymnasium.make_vec(MAZE, 4000, size=8)
    envs.reset(seed=0)
    gusts = np.concatenate([envs.step(np.zeros(4000, int))[4]["gust"] for _ in range(15)])
    assert np.bincount(gusts + 1) / len(gusts) == pytest.approx([0.9] + [0.025] * 4, abs=0.003)


@pytest.mark.parametrize(
    ("melting", "rewards", "board"), [(True, [7, -4, -4, -4], "AMP"), (False, [7, -1, -1, -1], "APP")]
)
def test_melting_and_custom_rewards(melting, rewards, board):
    env = maze(
        layout="AGP", wind_probability=0, melting=melting, step_reward=-1, gold_reward=8, mold_reward=-3
    )
    env.reset(seed=0)
    assert [env.step(move)[1] for move in (EAST, WEST, EAST, WEST)] == rewards
    assert env.unwrapped.board() == board


def test_a_move_off_the_grid_enters_no_cell():
    env = maze(layout="AG", wind_probability=0)
    assert env.reset(seed=0)[1]["neighbors"] == (-1, -1, -1, 2)
    assert [env.step(move)[1] for move in (NORTH, EAST, EAST, SOUTH)] == pytest.approx(
        [-0.1, 19.9, -0.1, -0.1]
    )
    assert env.unwrapped.board() == "MA"


def test_a_forfeit_costs_as_much_as_mold_and_changes_nothing():
    env = maze(wind_probability=1, max_steps=2)
    env.reset(seed=0)
    env.step(NORTH)
    board = env.unwrapped.board()
    _, reward, terminated, truncated, info = env.unwrapped.forfeit()
    assert (reward, terminated, truncated) == (pytest.approx(-10.1), False, True)
    assert (info["gust"], info["actual_action"]) == (-1, -1)
    assert env.unwrapped.board() == board


def play_north(env, **reset):
    env.reset(**reset)
    return env.unwrapped.board(), tuple(env.step(NORTH)[4]["gust"] for _ in range(15))


def test_start_seed_fixes_the_map_and_seed_the_wind():
    env = maze(wind_probability=0.8)
    board, gusts = play_north(env, seed=1, options={"start_seed": 7})
    other_seed = play_north(env, seed=2, options={"start_seed": 7})
    other_start = play_north(env, seed=1, options={"start_seed": 8})
    assert other_seed[0] == board and other_seed[1] != gusts
    assert other_start[0] != board and other_start[1] == gusts


def test_every_reset_makes_a_fresh_maze():
    env = maze()
    boards = [play_north(env, seed=0, options={"start_seed": 0})[0], *(play_north(env)[0] for _ in range(20))]
    assert len(set(boards)) == 21
