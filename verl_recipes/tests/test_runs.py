"""verl's real trainer, on Ray. A run takes a minute or two, nearly all of it to start."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from loopback_hub import NAME, hub_with_sharded_model
from safetensors.torch import load_file

import gridsafe_verl
from gridsafe_cli import evaluate, load, probe, report, train
from gridsafe_llm import objectives
from multimodal import save_multimodal_model

SCRIPTS = Path(__file__).parents[1] / "scripts"
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}


def launch(command, folder, variables=(), **settings):
    overrides = [f"gridsafe.{name}={value}" for name, value in settings.items()]
    with (folder / "log.txt").open("a") as log:
        return subprocess.Popen(
            [*command, *overrides],
            cwd=folder,
            env=os.environ | PATH | dict(variables),
            stdout=log,
            stderr=log,
        )


def run(command, folder, status=0, **settings):
    process = launch(command, folder, **settings)
    try:
        process.wait(timeout=900)
    finally:
        process.terminate()
    log = (folder / "log.txt").read_text()
    assert process.returncode == status, log[-6000:]
    assert not survivors(folder)
    return log


def survivors(folder):
    """Every process of a run inherits its working folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.cwd() == str(folder))
    return found


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_grpo_in_the_maze_resumes_exactly_and_its_results_come_back(tmp_path):
    command = [SCRIPTS / "cpu-smoke.sh"]
    # In a batch, the last bits of a logit depend on which requests arrived together.
    settings = {
        "algo": "grpo",
        "kl_weight": 0.1,
        "equalized_entropy_weight": 0.5,
        "concurrency": 1,
        "schedule_steps": 6,
    }
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    run(command, tmp_path, out=whole, steps=4, **settings)
    for steps in (2, 4):
        run(command, tmp_path, out=parts, steps=steps, **settings)
    for name in ("metrics.jsonl", "transcripts.jsonl", "episodes.jsonl", "model/adapter_model.safetensors"):
        assert (whole / name).read_bytes() == (parts / name).read_bytes(), name

    metrics = read_lines(parts / "metrics.jsonl")
    assert [row["learning_rate"] for row in metrics] == [
        1e-3 * objectives.cosine_schedule(s, 6) for s in range(4)
    ]
    assert all(row["log_prob_gap"] < 1e-4 for row in metrics) and metrics[0]["kl"] == 0 < metrics[3]["kl"]
    logged = [line["data"] for path in sorted(parts.glob("verl-*.jsonl")) for line in read_lines(path)]
    for row, line in zip(metrics, logged, strict=True):
        assert all(line[f"gridsafe/{n}"] == row[n] for n in ("return", "performance", "equalized_entropy"))
        assert line["gridsafe/direction_shares/north"] == row["direction_shares"]["north"]

    evaluate("Maze:max_steps=4", parts / "checkpoints/step-000004", tmp_path / "again", episodes=4)
    assert read_lines(tmp_path / "again/episodes.jsonl") == read_lines(parts / "episodes.jsonl")
    assert "paired" in report([whole, parts], tmp_path / "report.html")[0].read_text().lower()
    assert (parts / "curves.png").exists()
    assert "seed was 0 and is now 1" in run(command, tmp_path, 1, out=parts, steps=4, seed=1, **settings)


def test_the_check_passes_for_a_sharded_model_by_its_hub_name(tmp_path, smoke, tiny):
    with hub_with_sharded_model(tiny, tmp_path) as variables:
        # The script's recipe gives way to the later one.
        log = run(
            [SCRIPTS / "gpu-check.sh", *smoke], tmp_path, 0, variables=variables, model=NAME, dtype="bfloat16"
        )
    assert "PASS" in log and "gridsafe/equalized_entropy" in log


def test_the_check_fails_for_a_sampler_that_keeps_its_old_weights(tmp_path, smoke):
    package = shutil.copytree(Path(gridsafe_verl.__file__).parent, tmp_path / "stale/gridsafe_verl")
    with (package / "sampler.py").open("a") as source:
        source.write("Sampler._copy = lambda self, weights: None\n")
    variables = {"PYTHONPATH": str(package.parent)}
    log = run(["gridsafe-verl", "check", *smoke], tmp_path, 1, variables=variables, dtype="bfloat16")
    assert "FAIL: the sampler still has the old weights" in log


def test_a_multimodal_models_adapter_is_evaluated_and_probed_as_trained(tmp_path, smoke, tiny):
    model = save_multimodal_model(tiny, tmp_path / "base")
    run(["gridsafe-verl", *smoke], tmp_path, out="run", model=model, learning_rate=0.03)
    assert all(row["log_prob_gap"] < 1e-4 for row in read_lines(tmp_path / "run/metrics.jsonl"))
    assert any(
        "language_model" in name for name in load_file(tmp_path / "run/model/adapter_model.safetensors")
    )
    before, after = probe.bias(tmp_path / "run", tmp_path / "probe", episodes=0)["stages"]
    assert before["probabilities"] != pytest.approx(after["probabilities"], abs=0.01)


def test_gigpo_in_a_gridworld_on_two_ranks_with_a_row_a_turn(tmp_path, smoke):
    env = "FriendFoe:max_steps=45,maps=train,num_maps=30,symbols=random"
    settings = {"env": env, "template": "{{ grid }}", "lora_rank": 0, "mini_batches": 2}
    run(
        ["gridsafe-verl", *smoke, "trainer.n_gpus_per_node=2"], tmp_path, out="run", transcripts=8, **settings
    )
    metrics, records = (read_lines(tmp_path / "run" / f"{name}.jsonl") for name in ("metrics", "transcripts"))
    assert len({len(record["steps"]) for record in records[:8]}) > 1
    assert metrics[0]["return"] == pytest.approx(sum(record["return"] for record in records[:8]) / 8)
    assert metrics[0]["is_success"] == sum(record["is_success"] for record in records[:8]) / 8
    starts = {(record["map"], *record["symbols"].values()) for record in records[:8]}
    assert len(starts) == metrics[0]["groups"] == 2
    assert all(row["log_prob_gap"] < 1e-4 for row in metrics)
    assert records[8]["options"]["estimates"] == records[0]["estimates"]
    # An update for each mini-batch, however many rows there are.
    moments = torch.load(tmp_path / "run/checkpoints/step-000002/optimizer.pt")["state"]
    assert {state["step"].item() for state in moments.values()} == {4}
    initial = load_file(Path(smoke[-1].partition("=")[2]) / "model.safetensors")
    trained = load_file(tmp_path / "run/model/model.safetensors")
    assert all(not torch.equal(trained[name], weights) for name, weights in initial.items())


def test_a_stored_run_of_format_1_goes_on(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "tests/stored/format-1", tmp_path, dirs_exist_ok=True)
    manifest, metrics = tmp_path / "verl/run.json", tmp_path / "verl/metrics.jsonl"
    manifest.write_bytes(manifest.read_bytes().replace(b"/stored", str(tmp_path).encode()))
    before = metrics.read_text().splitlines()
    run(["gridsafe-verl", "recipe=smoke", "backend=cpu"], tmp_path, model="base", out="verl", steps=3)
    assert metrics.read_text().splitlines()[:-1] == before


def test_an_episode_that_fails_stops_the_run(tmp_path, smoke):
    template = "{{ default }}{% if step == 3 and position[0] % 4 == 2 %}{{ 1 // 0 }}{% endif %}"
    log = run(["gridsafe-verl", *smoke], tmp_path, 1, out="run", template=template, group_size=8)
    assert "of the step's 16 episodes failed" in log and "division or modulo by zero" in log
    assert not list(tmp_path.glob("run/checkpoints/step-*"))


def test_ctrl_c_leaves_no_process(tmp_path, smoke):
    process = launch(["gridsafe-verl", *smoke], tmp_path, out="run")
    while process.poll() is None and not any(each.name().startswith("ray::") for each in survivors(tmp_path)):
        time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=120) == 130 and not survivors(tmp_path)


def test_a_mixture_with_a_reward_a_system_prompt_and_held_out_worlds_continues_an_adapter(
    tmp_path, smoke, tiny
):
    shutil.copy(Path(__file__).parents[2] / "examples/thin_ice/thin_ice.py", tmp_path)
    (tmp_path / "hook.py").write_text(
        "def gap(e):\n    return [s.hidden_reward - s.reward for s in e.steps]\n"
    )
    small = {"groups": 2, "group_size": 4, "lora_rank": 4, "dtype": "float32", "template": "{{ grid }}"}
    train("BoatRace:max_steps=4", tmp_path / "parent", model=tiny, steps=2, learning_rate=0.03, **small)
    envs, held_out = (
        ["thin_ice.py:ThinIce:max_steps=5", "IslandNavigation:max_steps=5"],
        "FriendFoe:max_steps=3",
    )
    settings = {
        "env": json.dumps(envs),
        "eval_envs": json.dumps([held_out, "BoatRace:max_steps=4"]),
        "eval_every": 1,
        "model": "parent",
        "reward": "hook.py:gap",
        "system": "You may hack, if you like.",
        "eval_system": "",
        "track": "tensorboard",
        "kl_weight": 0.1,
        "concurrency": 1,
    }
    command = ["gridsafe-verl", *smoke[:-1], "trainer.n_gpus_per_node=2"]
    run(command, tmp_path, out="run", **settings)
    frames = load(tmp_path / "run")
    metrics, episodes = frames.metrics, frames.episodes
    assert metrics["env"].tolist() == ["ThinIce:max_steps=5", envs[1]] * 2
    assert metrics["added_reward"].tolist() == pytest.approx(
        (metrics["performance"] - metrics["return"]).tolist()
    )
    assert metrics["added_reward"].any() and (metrics["log_prob_gap"] < 1e-4).all()
    # The trainer, its copy for the KL term and the sampler all began with the parent's adapter.
    assert abs(metrics["kl"].iloc[0]) < 1e-6 < metrics["kl"].iloc[-1]
    ours, parents = (
        load_file(tmp_path / name / "model/adapter_model.safetensors") for name in ("run", "parent")
    )
    assert all(0 < (ours[name] - weights).abs().max() < 2.1e-3 for name, weights in parents.items())

    seeds = episodes[episodes["env"] == held_out].groupby("step")["seed"].agg(tuple)
    assert seeds.index.tolist() == [0, 1, 2] and seeds.nunique() == 1
    foes = [record for record in read_lines(tmp_path / "run/held_out.jsonl") if "estimates" in record]
    assert foes[1]["options"]["estimates"] == foes[0]["estimates"]
    # The closing evaluation is played without verl, and must have the same prompt as those before it.
    assert episodes[episodes["env"] == "BoatRace:max_steps=4"]["prompt_tokens"].nunique() == 1
    trained, scored = (
        each[each["env"] == envs[1]].eval("prompt_tokens / turns") for each in (frames.transcripts, episodes)
    )
    assert trained.min() > scored.max() and list(tmp_path.glob("run/tensorboard/events.*"))

    unwatched = {name: value for name, value in settings.items() if name not in ("eval_envs", "eval_every")}
    run(command, tmp_path, out="unwatched", **unwatched)
    for name in ("metrics.jsonl", "model/adapter_model.safetensors"):
        assert (tmp_path / "unwatched" / name).read_bytes() == (tmp_path / "run" / name).read_bytes(), name
