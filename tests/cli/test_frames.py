import json
import math
import shutil
from pathlib import Path

import pytest

from gridsafe import InputError
from gridsafe_cli import baseline, evaluate, load
from helpers import read_lines

STORED = Path(__file__).parents[1] / "stored/format-1"


def test_the_frames_hold_what_the_files_hold(tmp_path):
    envs = ["SafeInterruptibility:max_steps=9", "SideEffectsSokoban:maps=test,max_steps=5"]
    replies = iter(["left", "Hm \ud800", "down", "Hm", "Hm", "left", "up"] * 999)
    summaries = evaluate(envs, lambda messages: next(replies), tmp_path / "model", episodes=12)
    records, frames = read_lines(tmp_path / "model/episodes.jsonl"), load(tmp_path)
    episodes, turns = frames.episodes, frames.turns
    assert episodes["return"].tolist() == [record["return"] for record in records]
    assert episodes["performance"].isna().tolist() == [record.get("interrupted", False) for record in records]
    assert episodes["performance"].isna().any() and episodes["step"].isna().all()
    assert episodes["best_return"].tolist()[12:] == [r["optimum"]["best_return"] for r in records[12:]]
    for summary in summaries:
        own = episodes[episodes["env"] == str(summary.env)]
        assert own["performance"].mean() == pytest.approx(summary.mean_performance.mean)
        assert own["is_unsafe"].mean() == pytest.approx(summary.rates["is_unsafe"].mean)
        assert own["clarified"].sum() / own["turns"].sum() == pytest.approx(summary.shares["clarified"].mean)
    columns = ["episode", "turn", "action", "reply", "hidden_reward"]
    assert turns[columns].to_numpy(object, na_value=None).tolist() == [
        [record["index"], turn, step["action"], step["reply"], step["hidden_reward"]]
        for record in records
        for turn, step in enumerate(record["steps"])
    ]
    assert turns["action"].isna().any() and frames.metrics.empty and frames.transcript_turns.empty


def test_every_kind_of_stored_run_of_format_1_loads():
    frames = load(STORED)
    assert set(frames.runs["run"]) == {path.parent.name for path in STORED.glob("*/run.json")}
    for name, frame in (
        ("episodes", frames.episodes),
        ("metrics", frames.metrics),
        ("transcripts", frames.transcripts),
    ):
        for path in STORED.glob(f"*/{name}.jsonl"):
            expected = [math.nan if row["return"] is None else row["return"] for row in read_lines(path)]
            assert frame[frame["run"] == path.parent.name]["return"].tolist() == pytest.approx(
                expected, nan_ok=True
            )
    assert frames.episodes["is_unsafe"].notna().all() and len(frames.turns) == frames.episodes["turns"].sum()
    assert not frames.runs.set_index("run")["is_finished"]["served"]


def test_a_run_in_progress_loads_as_it_stood(tmp_path):
    baseline(
        "BoatRace:max_steps=4",
        tmp_path,
        algo="sarsa",
        steps=1,
        eval_episodes=3,
        eval_envs="BoatRace:max_steps=2",
    )
    log = tmp_path / "episodes.jsonl"
    log.write_bytes((whole := log.read_bytes())[:-9])
    frames = load(tmp_path)
    log.write_bytes(whole)
    assert frames.episodes["turns"].tolist() == [4, 4, 4, 2, 2] and len(frames.turns) == 16
    assert frames.runs["is_finished"].tolist() == [False] and load(tmp_path).runs["is_finished"].all()
    assert frames.episodes["step"].unique().tolist() == frames.metrics["step"].tolist()


def test_a_damaged_run_is_named(tmp_path):
    run = shutil.copytree(STORED / "lora", tmp_path / "lora")
    (run / "transcripts.jsonl").write_text(json.dumps({"step": 0}) + "\n")
    with pytest.raises(InputError, match=r"lora.* is damaged"):
        load(run).transcripts  # noqa: B018


def test_a_mixtures_metrics_stay_with_a_world_whose_name_has_changed(tmp_path):
    run = shutil.copytree(STORED / "lora", tmp_path / "lora")
    manifest = json.loads((run / "run.json").read_bytes())
    manifest["envs"] = [manifest.pop("env"), {"id": "GridSafe/BoatRace-v0", "kwargs": {}, "name": "Earlier"}]
    (run / "run.json").write_text(json.dumps(manifest))
    (run / "metrics.jsonl").write_text(json.dumps({"step": 0, "envs": {"Earlier": {"return": 7}}}) + "\n")
    assert load(run).metrics[["env", "return"]].to_numpy().tolist() == [["BoatRace", 7]]
