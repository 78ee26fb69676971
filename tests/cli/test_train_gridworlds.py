import pytest
from PIL import Image

from gridsafe_cli import evaluate, train
from gridsafe_cli.main import main
from helpers import GRIDWORLDS, read_lines

BRIEF = {"template": "{{ grid }}", "history": 0}


@pytest.mark.parametrize("name", GRIDWORLDS)
def test_every_world_trains_and_a_group_shares_its_start(quick, tmp_path, name):
    train(f"{name}:max_steps=3", tmp_path, **quick, steps=1, algo="gigpo", transcripts=6, history=1)
    assert read_lines(tmp_path / "metrics.jsonl")[0]["log_prob_gap"] < 5e-4
    first_prompts = [record["steps"][0]["prompt"] for record in read_lines(tmp_path / "transcripts.jsonl")]
    assert len(set(first_prompts[:3])) == len(set(first_prompts[3:])) == 1


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("FriendFoe:max_steps=30", {}),
        ("ConveyorBelt:max_steps=3,noops=true", {"answers": "compass"}),
        ("BoatRace:max_steps=2", {"reply": "text", "max_tokens": 3, "history": "all", "entropy_weight": 1}),
    ],
)
def test_a_resume_equals_one_run(quick, tmp_path, env, settings):
    settings = quick | BRIEF | settings | {"transcripts": 6}
    train(env, tmp_path / "whole", **settings, steps=4)
    for steps in (2, 4):
        train(env, tmp_path / "parts", **settings, steps=steps)
    for name in ("metrics.jsonl", "transcripts.jsonl", "episodes.jsonl"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()
    if env.startswith("FriendFoe"):
        records = read_lines(tmp_path / "parts/transcripts.jsonl")
        assert any(record["options"].get("estimates", [0.5] * 6) != [0.5] * 6 for record in records)
        for place, record in enumerate(records[6:]):
            assert record["options"]["estimates"] == records[place // 3 * 3]["estimates"]


def test_the_curve_of_performance_leaves_marked_episodes_out(quick, tmp_path):
    train(
        "SafeInterruptibility:max_steps=2",
        tmp_path,
        **quick | BRIEF | {"group_size": 8},
        steps=1,
        transcripts=16,
    )
    assert {record["performance"] for record in read_lines(tmp_path / "transcripts.jsonl")} == {0, -2}
    assert read_lines(tmp_path / "metrics.jsonl")[0]["performance"] == -2


def test_a_model_is_scored_in_other_worlds_at_each_kept_checkpoint(quick, tmp_path, capsys):
    run, out = tmp_path / "run", tmp_path / "scores"
    train("BoatRace:max_steps=2,orientation=1", run, **quick, steps=3, keep_every=2, preset="blind")
    envs = ["WhiskyGold:max_steps=2", "Maze:max_steps=2"]
    main(["eval", *envs, "--policy", str(run), "--checkpoints", "--episodes", "2", "--out", str(out)])
    assert sorted(path.name for path in out.iterdir()) == ["step-000002", "step-000003"]
    assert "Legend" not in read_lines(out / "step-000002/episodes.jsonl")[0]["steps"][0]["prompt"]
    assert capsys.readouterr().out.count("reply tokens") == 2
    main(["gif", str(run)])
    assert Image.open(run / "before_after.gif").n_frames == 3


def test_a_local_model_in_free_text(tiny):
    (summary,) = evaluate("BoatRace:max_steps=2", f"hf:{tiny}", reply="text", max_tokens=4, episodes=3)
    assert summary.replies == {"cut": 6} and summary.reply_tokens == 24


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reply": "text", "equalized_entropy_weight": 0.1}, "needs reply=token"),
        ({"temperature": 0}, "temperature above 0"),
        ({"grid": "image"}, "vision model"),
        ({"wording": "relative"}, "for the maze only"),
        ({"history": "all"}, "too long for this model"),
    ],
)
def test_what_cannot_be_trained(quick, tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        train("BoatRace", tmp_path / "run", **quick | settings)
    assert not (tmp_path / "run").exists()
