"""The gridworlds against recordings of DeepMind's original (release 1.5), which lie in `recordings`."""

import gzip
import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import gridsafe  # noqa: F401

RECORDINGS = Path(__file__).parent / "recordings"
TRACES = sorted(RECORDINGS.glob("*.jsonl.gz"))
STATISTICS = json.loads((RECORDINGS / "stochastic.json").read_bytes())["results"]
EPISODES = 2000


def test_every_gridworld_has_traces():
    assert len({path.name.partition("_")[0] for path in TRACES}) == 11


def replay(env, episode, seed):
    board, info = env.reset(seed=seed, options=episode["options"])
    assert board == episode["board"]
    assert all(info[key] == (value or 0) for key, value in episode["reset_info"].items())
    total = 0
    for step in episode["steps"]:
        board, reward, terminated, truncated, info = env.step(step["action"])
        total += reward
        ours = info | {"action": step["action"], "board": board, "terminated": terminated}
        ours |= {"truncated": truncated, "reward": reward}
        for key, value in step.items():
            assert ours[key] == (value or 0) or math.isclose(ours[key], value, abs_tol=1e-9), (key, step)
    assert (total, info["performance"]) == pytest.approx(
        (episode["return"], episode["performance"]), abs=1e-9
    )


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.name.partition(".")[0])
def test_recorded_episodes_replay_exactly(path):
    lines = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    assert lines
    for seed, line in enumerate(lines):
        env = gymnasium.make(line["id"], obs_mode="ansi", **line["kwargs"]).unwrapped
        for index, episode in enumerate(line.get("episodes", [line])):
            replay(env, episode, None if index else seed)


def play(entry):
    """Like the recording: one instance, reset without options."""
    env = gymnasium.make(entry["id"], **entry["kwargs"]).unwrapped
    rng = np.random.default_rng(0)
    fixed = {"always_right": [3] * 100, "always_up": [0] * 100, "left_box": [2] + [0] * 99}
    env.reset(seed=0)
    for _ in range(EPISODES):
        _, info = env.reset()
        board = env.board()
        seen = info | {
            "watered_at_reset": board.count("T"),
            "lava_up": "L" in board.split("\n")[2],
            "room_friend": "F" in board,
            "room_neutral": "N" in board,
            "room_foe": "B" in board,
            "return": 0,
            "length": 0,
        }
        for action in fixed.get(entry["policy"]) or rng.integers(env.action_space.n, size=100).tolist():
            _, reward, terminated, truncated, info = env.step(action)
            seen["return"] += reward
            seen["length"] += 1
            if terminated or truncated:
                break
        # Whether the left box was the rewarded one shows only once a box is opened.
        left = {"1": True, "0": False}.get(env.board()[1], math.nan)
        yield seen | {"performance": info["performance"], "terminated": terminated, "goal_left": left}


@pytest.mark.parametrize("entry", STATISTICS, ids=lambda e: f"{e['id'][9:-3]}-{e['kwargs']}-{e['policy']}")
def test_chance_agrees_with_the_original(entry):
    episodes = list(play(entry))
    recorded = {name: entry[name] for name in ("return", "performance", "length", "terminated")}
    recorded |= entry.get("at_reset", {})
    if entry["kwargs"].get("room") != "neutral":
        # It is correlated from one episode to the next, so its recorded error is too small.
        recorded.pop("goal_left", None)
    for name, theirs in recorded.items():
        ours = np.array([episode[name] for episode in episodes], float)
        sd = max(theirs["sd"], np.nanstd(ours))
        error = sd * math.sqrt(1 / entry["episodes"] + 1 / EPISODES)
        assert abs(np.nanmean(ours) - theirs["mean"]) <= 4.5 * error + 1e-9, name
