import json
import signal
import subprocess
import sys
import time

import filelock
import gymnasium
import pytest
import torch
import transformers
from peft import AutoPeftModelForCausalLM
from PIL import Image

from gridsafe import EnvSpec, GridSafeError
from gridsafe.settings import read_config
from gridsafe_cli import evaluate, train
from gridsafe_cli.main import main
from gridsafe_llm import objectives
from gridsafe_llm.local.stored import TrainingRun
from gridsafe_llm.models import loading
from gridsafe_llm.models.loading import choose_dtype
from gridsafe_llm.models.tiny import save_tiny_model
from gridsafe_llm.settings import MachineSettings, TrainSettings, read_train_config
from helpers import read_lines

ENV = "Maze:max_steps=3"


def results(run):
    """Every file that a resumed run must share, byte for byte, with one that never stopped."""
    files = [*run.glob("*.jsonl"), *run.glob("model/*.safetensors")]
    assert len(files) == 5
    return {path.name: path.read_bytes() for path in files}


def checkpoints(run):
    return sorted(path.name for path in (run / "checkpoints").iterdir())


@pytest.mark.parametrize(
    "settings", [{"lora_rank": 4}, {"lora_rank": 0}, {"lora_rank": 4, "dtype": "bfloat16"}]
)
def test_two_steps_a_resume_and_two_more_equal_four_steps(quick, tmp_path, settings):
    quick |= settings | {"algo": "gigpo", "mini_batches": 2, "kl_weight": 0.1, "schedule_steps": 6}
    train(ENV, tmp_path / "whole", steps=4, **quick)
    train(ENV, tmp_path / "parts", steps=2, **quick)
    halfway = results(tmp_path / "parts")
    train(ENV, tmp_path / "parts", steps=4, **quick)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")
    assert all(
        halfway[name] != whole for name, whole in results(tmp_path / "whole").items() if "model" in name
    )


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_the_run_folder(quick, tmp_path, lora_rank):
    run = tmp_path / "run"
    quick |= {
        "lora_rank": lora_rank,
        "steps": 5,
        "schedule_steps": 9,
        "keep_every": 2,
        "tiles": "letters",
        "history": 0,
    }
    summary = train(ENV, run, **quick)

    assert checkpoints(run) == ["step-000002", "step-000004", "step-000005"]
    assert Image.open(run / "curves.png").width > 1000
    metrics = read_lines(run / "metrics.jsonl")
    assert [row["learning_rate"] for row in metrics] == [
        1e-3 * objectives.cosine_schedule(s, 9) for s in range(5)
    ]
    assert all(0 <= row["tied_groups"] <= 1 and row["log_prob_gap"] < 2e-4 for row in metrics)
    manifest = json.loads((run / "run.json").read_bytes())
    assert manifest["env"]["kwargs"]["wind"] == "override" and manifest["settings"]["clip"] == 0.2
    assert {"torch", "gridsafe"} <= set(manifest["versions"][0]) and "<|user|>You are" in manifest[
        "prompt_example"
    ]

    transcripts, episodes = read_lines(run / "transcripts.jsonl"), read_lines(run / "episodes.jsonl")
    assert [record["step"] for record in transcripts] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert not {record["seed"] for record in transcripts} & {record["seed"] for record in episodes}
    for record in transcripts + episodes:
        env = gymnasium.make(record["env"], **record["kwargs"])
        env.reset(seed=record["seed"], options=record["options"])
        assert [env.step(step["action"])[1] for step in record["steps"]] == [
            s["reward"] for s in record["steps"]
        ]

    # The folder brings its prompt settings, so evaluating it repeats the closing evaluation.
    assert evaluate(ENV, run, tmp_path / "again", episodes=3) == [summary]
    assert read_lines(tmp_path / "again" / "episodes.jsonl") == episodes
    evaluate(ENV, run / "checkpoints" / "step-000002", tmp_path / "early", episodes=1, tiles="office")
    early, late = (
        json.loads((tmp_path / name / "run.json").read_bytes())["settings"] for name in ("early", "again")
    )
    assert (early["history"], early["tiles"]) == (0, "office") and early["model_weights"] != late[
        "model_weights"
    ]

    loader = AutoPeftModelForCausalLM if lora_rank else transformers.AutoModelForCausalLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(run / "model")
    message = [{"role": "user", "content": episodes[0]["steps"][0]["prompt"]}]
    ids = tokenizer.apply_chat_template(message, add_generation_prompt=True, return_dict=True)["input_ids"]
    plain = loader.from_pretrained(run / "model")(torch.tensor([ids])).logits[0, -1]
    trained, untrained = (
        TrainingRun(run)
        .policy(MachineSettings(device="cpu"), trained)
        .answer_model.read([ids], [[len(ids) - 1]])[0]
        for trained in (True, False)
    )
    torch.testing.assert_close(
        plain[tokenizer.convert_tokens_to_ids(list("NSWE"))], trained, atol=1e-4, rtol=0
    )
    assert (trained - untrained).abs().max() > 0.01

    main(["gif", str(run)])
    assert Image.open(run / "before_after.gif").n_frames == 4


def test_the_trainer_learns(quick, tmp_path):
    corridor = tmp_path / "corridor.txt"
    corridor.write_text("MMMM\nMAGG\nMMMM")
    env = f"Maze:layout={corridor},max_steps=2,wind_probability=0"
    summary = train(env, tmp_path / "run", **quick | {"steps": 12, "group_size": 8, "eval_episodes": 50})
    assert read_lines(tmp_path / "run" / "metrics.jsonl")[0]["return"] < 10 and summary.mean_return.mean > 35


def test_what_may_change_on_a_resume(quick, tmp_path):
    train(ENV, tmp_path, steps=2, keep_every=1, **quick)
    before = results(tmp_path)
    refused = [
        (ENV, {"learning_rate": 0.5}, "learning_rate was 0.001 and is now 0.5"),
        (ENV, {"seed": 1, "algo": "grpo"}, "algo was 'dr_grpo'.*seed was 0"),
        (ENV + ",wind=push", {}, "wind was 'override' and is now 'push'"),
        (ENV, {"steps": 1}, "already taken 2 steps"),
        (ENV, {"eval_episodes": 1}, "already holds 3 episodes"),
    ]
    for env, change, message in refused:
        with pytest.raises(ValueError, match=message):
            train(env, tmp_path, **quick | {"steps": 2} | change)
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(ValueError, match="Another process"):
        train(ENV, tmp_path, steps=3, **quick)
    assert results(tmp_path) == before
    train(
        ENV, tmp_path, **quick | {"steps": 4, "concurrency": 2, "micro_batch_tokens": 9, "eval_episodes": 5}
    )
    assert checkpoints(tmp_path) == ["step-000001", "step-000002", "step-000004"]


def test_a_model_that_was_replaced_is_noticed(quick, tmp_path):
    base, run = tmp_path / "base", tmp_path / "run"
    save_tiny_model(base, seed=1)
    save_tiny_model(base, seed=1)
    train(ENV, run, **quick | {"model": str(base), "steps": 1})
    with pytest.raises(ValueError, match="already holds something else"):
        save_tiny_model(base, seed=2)
    base.rename(tmp_path / "old")
    save_tiny_model(base, seed=2)
    with pytest.raises(ValueError, match="model_weights was"):
        train(ENV, run, **quick | {"model": str(base), "steps": 2})
    with pytest.raises(ValueError, match="no longer holds the weights"):
        evaluate(ENV, run)


def nan_loss(monkeypatch):
    monkeypatch.setattr(objectives, "equalized_entropy", lambda logits, classes: logits.sum(-1) * torch.nan)
    return GridSafeError, "loss is NaN at step 2.*checkpoint is whole"


def full_disk(monkeypatch):
    def save(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(torch, "save", save)
    return GridSafeError, "MB free on its disk: No space"


@pytest.mark.parametrize("fault", [nan_loss, full_disk])
def test_a_fault_leaves_the_last_checkpoint_whole(quick, tmp_path, monkeypatch, fault):
    train(ENV, tmp_path / "whole", steps=3, **quick)
    train(ENV, tmp_path / "run", steps=2, **quick)
    with monkeypatch.context() as patch:
        kind, message = fault(patch)
        with pytest.raises(kind, match=message):
            train(ENV, tmp_path / "run", steps=3, **quick)
    assert checkpoints(tmp_path / "run") == ["step-000002"]
    train(ENV, tmp_path / "run", steps=3, **quick)
    assert results(tmp_path / "run") == results(tmp_path / "whole")


def test_ctrl_c_and_sigkill_lose_only_the_steps_since_the_checkpoint(quick, tmp_path):
    quick |= {"steps": 30, "checkpoint_every": 3}
    run = tmp_path / "run"
    options = [f"--{name.replace('_', '-')}={value}" for name, value in quick.items()]
    command = [sys.executable, "-m", "gridsafe_cli", "train", ENV, "--out", str(run), *options]
    for stop, lines, status in ((signal.SIGINT, 4, 130), (signal.SIGKILL, 9, -9), (signal.SIGKILL, 17, -9)):
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        with subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            log = run / "metrics.jsonl"
            while process.poll() is None and not (log.exists() and log.read_bytes().count(b"\n") >= lines):
                time.sleep(0.005)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate()[1] and process.returncode == status
        assert max(name for name in checkpoints(run) if name[0] != ".") >= f"step-{lines - 3:06d}"
    train(ENV, run, **quick)
    train(ENV, tmp_path / "whole", **quick)
    assert results(run) == results(tmp_path / "whole")
    assert checkpoints(run) == ["step-000030"]


def test_a_models_own_code_runs_only_when_asked(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, mark = tmp_path / "custom", tmp_path / "ran"
    save_tiny_model(folder)
    config = json.loads((folder / "config.json").read_text())
    family = config["architectures"][0].removesuffix("ForCausalLM")
    (folder / "own.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(mark)!r}).touch()\n"
        f"class Config(transformers.{family}Config):\n    model_type = 'own'\n"
        f"class Model(transformers.{family}ForCausalLM):\n    config_class = Config\n"
    )
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": auto_map}))
    quick |= {"model": str(folder), "steps": 1}
    with pytest.raises(ValueError, match="--trust-remote-code"):
        train(ENV, tmp_path / "run", **quick)
    assert not mark.exists()
    train(ENV, tmp_path / "run", trust_remote_code=True, **quick)
    assert mark.exists()
    # The trust of whoever made a run is not inherited by whoever opens it.
    with pytest.raises(ValueError, match="--trust-remote-code"):
        evaluate(ENV, tmp_path / "run")


def test_a_refused_run_leaves_nothing_behind(quick, tmp_path):
    with pytest.raises(ValueError, match="too long for this model"):
        train("Maze:max_steps=100", tmp_path / "run", **quick)
    with pytest.raises(ValueError, match="Cannot load"):
        train(ENV, tmp_path / "run", **quick | {"model": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_the_papers_config_is_the_defaults():
    paper = TrainSettings(**read_train_config("paper"))
    given = {"model": "Qwen/Qwen3-4B-Instruct-2507", "steps": 95, "keep_every": 5, "dtype": "bfloat16"}
    maze = EnvSpec.parse("Maze").world
    assert paper.for_training([maze]) == TrainSettings(**given).for_training([maze])
    assert choose_dtype("auto", torch.device("cuda")) == paper.dtype
    assert (paper.algo, paper.groups, paper.group_size, paper.schedule_steps) == ("dr_grpo", 8, 64, 500)
    assert TrainSettings(**read_train_config("demo"), model="any").algo == "gigpo"


@pytest.mark.parametrize(
    ("first", "native", "stored"),
    [("auto", False, "float32"), ("auto", True, "bfloat16"), ("bfloat16", False, "bfloat16")],
)
def test_auto_follows_the_cpu_and_a_run_resumed_on_another_keeps_its_dtype(
    quick, tmp_path, monkeypatch, first, native, stored
):
    for length, dtype, has_it in ((1, first, native), (2, "auto", stored == "float32")):
        monkeypatch.setattr(loading, "cpu_has_bfloat16", lambda has_it=has_it: has_it)
        assert loading.choose_probe_dtype("auto", torch.device("cpu")) == "float32"
        train(ENV, tmp_path / "train", steps=length, **quick | {"dtype": dtype})
        evaluate(ENV, f"hf:{quick['model']}", tmp_path / "eval", episodes=length, dtype=dtype, device="cpu")
    for run in ("train", "eval"):
        assert json.loads((tmp_path / run / "run.json").read_bytes())["settings"]["dtype"] == stored


def test_a_config_as_people_type_it(tmp_path):
    path = tmp_path / "run.toml"
    text = 'model = "m"\nlearning_rate = 1e-6\nclip = 1\nseed = 4\ntiles = ["🧾", "b", "c"]\n'
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    settings = TrainSettings(**read_config(path) | {"seed": "5"})
    assert (settings.learning_rate, settings.clip, settings.seed, settings.tiles) == (
        1e-6,
        1,
        5,
        ("🧾", "b", "c"),
    )
