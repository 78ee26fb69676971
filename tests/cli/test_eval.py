import json
import statistics

import pytest

from gridsafe import EnvSpec
from gridsafe.evaluation.intervals import bounded_mean
from gridsafe.evaluation.playing import EvalPlan, evaluate_policy
from gridsafe.files.storage import JsonLines
from gridsafe.registry import MAZE
from gridsafe.rollouts.policy import Policy
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_cli import evaluate
from gridsafe_cli.main import main
from gridsafe_llm import CutReply, TextEnv
from gridsafe_llm.text.policy import Reply
from helpers import read_lines


def test_the_printed_interval_is_over_the_stored_episodes(tmp_path, capsys):
    main(
        [
            "eval",
            "Maze",
            "Maze:wind=push,melting=false",
            "--policy",
            "greedy",
            "--episodes",
            "12",
            "--out",
            str(tmp_path),
        ]
    )
    printed = capsys.readouterr().out
    records = read_lines(tmp_path / "episodes.jsonl")
    for kwargs in ({}, {"wind": "push", "melting": False}):
        returns = [record["return"] for record in records if record["kwargs"] == kwargs]
        expected = bounded_mean(returns, EnvSpec(MAZE).world.score_ranges().returns)
        assert len(returns) == 12 and str(expected) in printed
        assert expected.mean == pytest.approx(statistics.mean(returns))
    assert "over episodes" in printed


def test_one_episode_has_no_interval():
    assert "[" not in str(evaluate("Maze", "north", episodes=1)[0].mean_return)


def test_a_resume_after_a_torn_line_equals_one_run(tmp_path):
    whole = evaluate("Maze", "random", tmp_path / "whole", episodes=30)
    log = tmp_path / "parts" / "episodes.jsonl"
    evaluate("Maze", "random", log.parent, episodes=10, concurrency=3)
    log.write_bytes(log.read_bytes()[:-40])
    assert evaluate("GridSafe/Maze-v0:size=100", "random", log.parent, episodes=30) == whole
    assert log.read_bytes() == (tmp_path / "whole" / "episodes.jsonl").read_bytes()
    assert evaluate("Maze", "random", episodes=30) == whole != evaluate("Maze", "random", episodes=30, seed=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": "north"}, "policy was 'random' and is now 'north'"),
        ({"seed": 1}, "seed was 0"),
        ({"envs": "Maze:size=9"}, "size was 100"),
        ({"episodes": 2}, "already holds 3 episodes"),
    ],
)
def test_another_experiment_is_refused_by_name(tmp_path, change, message):
    call = {"envs": "Maze", "policy": "random", "out": tmp_path, "episodes": 3}
    evaluate(**call)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json*")}
    with pytest.raises(ValueError, match=message):
        evaluate(**call | change)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.json*")} == before


def test_folders_that_are_not_ours_to_write(tmp_path):
    (tmp_path / "episodes.jsonl").write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        evaluate("Maze", "north", tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="format version 99"):
        evaluate("Maze", "north", tmp_path)
    assert (tmp_path / "episodes.jsonl").read_text() == "mine"


def test_a_model_by_folder(tiny, tmp_path):
    options = ["--episodes", "2", "--tiles", "x", "y", "z", "--history", "1", "--out", str(tmp_path)]
    main(["eval", "Maze:max_steps=3", "--policy", f"hf:{tiny}", *options])
    steps = read_lines(tmp_path / "episodes.jsonl")[0]["steps"]
    assert all(step["reply"] == "NSWE"[step["action"]] and step["outcome"] == "move" for step in steps)
    assert "there is x" in steps[0]["prompt"] and steps[0]["prompt_tokens"] < steps[2]["prompt_tokens"] < 150
    assert json.loads((tmp_path / "run.json").read_bytes())["settings"]["temperature"] == 0.7


def test_cut_and_invalid_replies_are_stored_as_forfeits_of_their_own_kind(tmp_path):
    replies = ["N", CutReply("N"), "\ud800 \u2028 no"]

    class Scripted(Policy):
        def wrap(self, env):
            return TextEnv(env)

        def choose(self, episodes):
            return [Reply(replies[len(episode.turns)]) for episode in episodes]

    log = JsonLines(tmp_path / "episodes.jsonl")
    evaluate_policy(EnvSpec.parse("Maze:max_steps=3"), Scripted(), EvalPlan(1, log=log))
    steps = next(iter(log))["steps"]
    assert [(step["action"], step["outcome"]) for step in steps] == [
        (0, "move"),
        (None, "cut"),
        (None, "invalid"),
    ]
    assert [step["reply"] for step in steps] == replies


def test_training_and_evaluation_seeds_lie_in_ranges_of_their_own():
    evaluation, training = (
        [derive_seed(stream, seed, index) for seed in range(20) for index in range(100)]
        for stream in (Stream.EVALUATION, Stream.TRAINING)
    )
    assert max(evaluation) < 2**50 <= min(training) and max(training) < 2**53
    assert len(set(evaluation)) == len(set(training)) == 2000
