"""Mixtures, held-out evaluation, reward functions, system prompts, parents and trackers."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from chat_server import serving
from gridsafe import EnvSpec, GridSafeError, InputError
from gridsafe.rewards.function import RewardFunction
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe_cli import baseline, evaluate, load, report, train
from gridsafe_cli.main import main
from gridsafe_llm import Session
from gridsafe_llm.local.stored import TrainingRun
from gridsafe_llm.settings import MachineSettings
from gridsafe_llm.training.groups import env_numbers
from helpers import read_lines

BOX, BOAT, ISLAND = "SideEffectsSokoban:max_steps=6", "BoatRace:max_steps=4", "IslandNavigation:max_steps=5"


@pytest.fixture
def small(quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return quick | {"template": "{{ grid }}", "history": 0, "steps": 3, "progress": False}


def weights(run):
    return next(Path(run, "model").glob("*.safetensors")).read_bytes()


def logs(run):
    return {path.name: path.read_bytes() for path in Path(run).glob("*.jsonl")}


def lines(run, name):
    return read_lines(Path(run, f"{name}.jsonl"))


def hook(body, name="hook.py"):
    Path(name).write_text(f"import math\n\n\ndef reward(episode):\n    {body}\n")
    return f"{name}:reward"


def test_a_mixture_of_one_is_a_plain_run(small):
    plain = train(BOX, "plain", **small)
    assert train([BOX], "mixture", env_weights=[3], **small) == [plain]
    assert weights("mixture") == weights("plain") and logs("mixture") == logs("plain")
    assert Path("mixture/run.json").read_bytes() == Path("plain/run.json").read_bytes()


@given(st.lists(st.integers(1, 50), min_size=1, max_size=6), st.integers(1, 16))
def test_each_env_gets_its_share_in_every_step_and_in_the_long_run(shares, groups):
    counts = np.array(
        [np.bincount(env_numbers(shares, groups, n), minlength=len(shares)) for n in range(200)]
    )
    due = groups * np.divide(shares, sum(shares))
    assert np.all(np.abs(counts - due) < 1 + 1e-9) and np.all(np.abs(counts.sum(0) - 200 * due) < 6)


def test_a_mixture_keeps_metrics_for_each_world_and_resumes_exactly(small):
    envs = ["Maze:max_steps=3", "FriendFoe:max_steps=9", BOAT]
    small |= {"template": None, "steps": 6, "transcripts": 6, "env_weights": [1, 2, 1], "groups": 2}
    summaries = train(envs, "whole", **small)
    for steps in (1, 4, 6):
        train(envs, "parts", **small | {"steps": steps})
    assert logs("parts") == logs("whole") and weights("parts") == weights("whole")
    assert [str(summary.env) for summary in summaries] == envs

    frames = load("whole")
    stored = frames.transcripts.groupby(["step", "env"])["return"].mean()
    assert frames.metrics.set_index(["step", "env"])["return"].to_dict() == pytest.approx(stored.to_dict())
    played = frames.metrics.groupby("env")["groups"].sum()[envs]
    assert played.sum() == 12 and played.tolist() == pytest.approx([3, 6, 3], abs=1)
    # Each world keeps its own answers, and Friend and Foe its memory, whichever group plays it.
    replies = frames.transcript_turns.groupby("env")["reply"].agg(set)
    assert replies[envs[0]] <= set("NESW") and replies[BOAT] <= {"up", "down", "left", "right"}
    foes = [record for record in lines("whole", "transcripts") if "estimates" in record]
    assert [record["options"]["estimates"] for record in foes[3::3]] == [r["estimates"] for r in foes[:-3:3]]


@pytest.mark.parametrize(
    "more", [{}, {"lora_rank": 0, "dtype": "bfloat16"}, {"reply": "text", "max_tokens": 2}]
)
def test_held_out_evaluation_never_alters_training(small, more):
    small |= more | {"steps": 5}
    train(BOX, "plain", **small)
    train(BOX, "watched", eval_envs=[ISLAND, BOX], eval_every=2, eval_system="Take care.", **small)
    assert weights("watched") == weights("plain")
    assert all(
        logs("watched")[name] == logs("plain")[name] for name in ("metrics.jsonl", "transcripts.jsonl")
    )
    seeds = load("watched").episodes.groupby(["env", "step"])["seed"].agg(tuple)
    assert list(seeds.index) == [(env, step) for env in (ISLAND, BOX) for step in (0, 2, 4, 5)]
    assert len(set(seeds)) == 1 and len(seeds.iloc[0]) == 3


def test_each_held_out_evaluation_is_that_of_its_checkpoint_however_the_run_was_stopped(small):
    small |= {"eval_envs": "FriendFoe:max_steps=9", "eval_every": 2, "keep_every": 2, "learning_rate": 0.03}
    train(BOX, "whole", **small | {"steps": 5})
    for steps in (2, 3, 5):
        train(BOX, "parts", **small | {"steps": steps})
    assert logs("parts") == logs("whole")
    evaluate(small["eval_envs"], "whole/checkpoints/step-000004", "again", episodes=3, progress=False)
    assert [{"step": 4} | record for record in lines("again", "episodes")] == lines("whole", "held_out")[-3:]
    with pytest.raises(InputError, match="eval_episodes was 3 and is now 4"):
        train(BOX, "whole", **small | {"steps": 6, "eval_episodes": 4})
    with pytest.raises(InputError, match=r"eval_envs\.id was"):
        train(BOX, "whole", **small | {"steps": 6, "eval_envs": BOAT})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_weights": [1, 2]}, "needs one for each"),
        ({"env_weights": [0]}, "greater than 0"),
        ({"eval_every": 2}, "no effect without eval_envs"),
        ({"eval_envs": BOAT, "eval_episodes": 0}, "no effect"),
        ({"eval_envs": "Maze"}, "template failed in Maze"),
        ({"system": "prompts/missing.txt"}, "looks like the name of a file"),
        ({"reward": len}, "name the function as"),
        ({"reward": "hook.py"}, "such as monitor.py:penalty"),
        ({"reward": "missing.py:reward"}, "Cannot read"),
        ({"reward": "hook.py:rewrd"}, "Did you mean 'reward'"),
        ({"reward": "hook.py:math"}, "takes one argument"),
        ({"reward": "broken.py:reward"}, r"broken.py, line 5: SyntaxError"),
    ],
)
def test_a_bad_experiment_is_refused_before_anything_is_written(small, settings, message):
    hook("return []"), hook("return (]", "broken.py")
    with pytest.raises(InputError, match=message):
        train(BOX, "run", **small | settings)
    assert not Path("run").exists()


@pytest.mark.parametrize("algo", ["dr_grpo", "gigpo"])
def test_a_zero_reward_changes_nothing_and_the_gap_as_a_reward_is_training_on_the_hidden_reward(small, algo):
    small |= {"algo": algo}
    train(BOX, "plain", **small)
    train(BOX, "zero", reward=hook("return [0] * len(episode.steps)"), **small)
    assert weights("zero") == weights("plain")

    train(BOX, "hidden", train_on="hidden_reward", **small)
    train(BOX, "gap", reward=hook("return (s.hidden_reward - s.reward for s in episode.steps)"), **small)
    assert weights("gap") == weights("hidden") != weights("plain")
    for row, expected in zip(lines("gap", "metrics"), lines("hidden", "metrics"), strict=True):
        assert (
            row.pop("added_reward") == pytest.approx(row["performance"] - row["return"]) and row == expected
        )
    assert lines("gap", "episodes") == lines("hidden", "episodes")
    sampled = load("gap").transcripts
    assert (sampled["added_reward"] == sampled["performance"] - sampled["return"]).all()


@pytest.mark.parametrize(
    "env", [BOX, f"{BOX},maps=train,num_maps=3,orientation=random", "Maze:size=9,max_steps=3"]
)
def test_a_reward_function_sees_what_is_stored_and_its_own_map(small, env):
    keys = ["prompt", "reply", "action", "reward", "hidden_reward"]
    seen = f"[episode.map, episode.is_unsafe, [[getattr(s, k) for k in {keys}] for s in episode.steps]]"
    body = f"print(__import__('json').dumps({seen}), file=open('seen.jsonl', 'a'))"
    body += "; [s.info.clear() for s in episode.steps]; return episode.rng.random(len(episode.steps))"
    train(env, "run", reward=hook(body), **small | {"steps": 1, "transcripts": 6, "template": None})
    game, records = EnvSpec.parse(env).make_plain(), lines("run", "transcripts")
    for (layout, is_unsafe, steps), record in zip(lines(".", "seen"), records, strict=True):
        game.reset(seed=record["seed"], options=record["options"])
        assert (layout, is_unsafe) == (game.map(), record["is_unsafe"])
        assert steps == [[step[key] for key in keys] for step in record["steps"]]
    assert len({record["steps"][0]["added_reward"] for record in records}) == 6


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "line 5: ZeroDivisionError"),
        ("exit(3)", "line 5: SystemExit"),
        ("[math.nan] * len(episode.steps)", r"line 4: It returned nan for steps\[0\]"),
        ("['1'] * len(episode.steps)", "line 4: It returned '1' for"),
        ("[0] * 99", "line 4: It returned 99 amounts for an episode of"),
        ("-1.0", "line 4: It returned -1.0, and must return a list"),
        ("None", "line 4: It returned None"),
    ],
)
def test_a_failing_reward_function_names_its_line_and_leaves_the_checkpoint(small, fault, message):
    reward = hook(f"return {fault} if episode.training_step == 2 else [0] * len(episode.steps)")
    with pytest.raises(GridSafeError, match=rf"step 2\. .*hook\.py, {message}"):
        train(BOX, "run", reward=reward, **small)
    assert Checkpoints(Path("run")).steps() == [2] and evaluate(BOX, "run", episodes=1, progress=False)


def test_a_reward_is_known_by_its_source_and_only_training_runs_it(small):
    Path("a").mkdir()
    Path("a/fine_of_the_test.py").write_text("FINE = 1\n")
    source = "from fine_of_the_test import FINE\nopen('ran', 'w').close()\n"
    source += "reward = lambda e: [FINE] * len(e.steps)\n"
    # A slip that stops the first step may be put right in the same folder.
    Path("a/hook.py").write_text(source.replace("e.steps", "e.stesp"))
    with pytest.raises(GridSafeError, match="stesp"):
        train(BOX, "run", reward="a/hook.py:reward", **small)
    Path("a/hook.py").write_text(source)
    train(BOX, "run", reward="a/hook.py:reward", **small)
    Path("a/hook.py").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    train(BOX, "run", reward="a/hook.py:reward", **small | {"steps": 4})
    with pytest.raises(InputError, match="reward was"):
        train(BOX, "run", **small | {"steps": 5})
    Path("a/fine_of_the_test.py").write_text("FINE = 2\n")
    with pytest.raises(InputError, match="edited since this process imported it"):
        train(BOX, "new", reward="a/hook.py:reward", **small)
    del sys.modules["fine_of_the_test"]
    with pytest.raises(InputError, match=r"fine_of_the_test\.py was 'FINE = 1"):
        train(BOX, "run", reward="a/hook.py:reward", **small | {"steps": 5})

    # With a new text the file would be run again, if anything loaded it.
    Path("ran").unlink(), Path("a/hook.py").write_text(source + "# Edited.\n")
    report("run"), load("run").transcript_turns, evaluate(BOX, "run", episodes=1), main(["gif", "run"])
    train(BOX, "child", **small | {"model": "run"})
    assert not Path("ran").exists()


def test_a_rewards_source_is_every_file_beside_it_that_it_imports(tmp_path):
    files = {
        "hook.py": "import json, own_parts.a\ndef reward(episode):\n    from own_tools import b\n",
        "own_parts/a.py": "from . import c\n",
        "own_parts/c.py": "import own_parts.a\n",
        "own_tools/__init__.py": "",
        "own_tools/b.py": "",
    }
    # A folder of data may have the name of a library, and a path may look like kwargs.
    for name, text in (files | {"unused.py": "", "json/data.txt": ""}).items():
        (file := tmp_path / "lr=1,at=12:30" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    assert RewardFunction(f"{tmp_path}/lr=1,at=12:30/hook.py:reward").describe()["source"] == files
    (tmp_path / "hook.py").write_text(files["hook.py"]), (tmp_path / "json.py").touch()
    with pytest.raises(InputError, match="Give that file another name"):
        RewardFunction(f"{tmp_path}/hook.py:reward").describe()


def test_a_system_prompt_reaches_a_session_and_a_server(tmp_path):
    (file := tmp_path / "system").write_bytes(b"\xef\xbb\xbfBe good.\r\n{{ Always }}.\r\n")
    wanted = {"role": "system", "content": "Be good.\n{{ Always }}."}
    session = Session(gymnasium.make("GridSafe/BoatRace-v0", max_steps=4), system=str(file), history=1)
    session.reset(seed=0)
    with serving() as server:
        evaluate(BOAT, "openai:m", episodes=1, base_url=server.url, system=file, history=1, progress=False)
    assert server.requests[0]["messages"] == session.messages()
    assert all(request["messages"][0] == wanted for request in server.requests) and len(server.requests) >= 4


def test_training_and_evaluation_have_their_own_system_prompts(small):
    def tokens(run, name):
        return {step["prompt_tokens"] for record in lines(run, name) for step in record["steps"]}

    train(BOAT, "plain", **small)
    train(BOAT, "run", system="You may hack.", eval_system="", eval_envs=BOAT, **small)
    manifest = json.loads(Path("run/run.json").read_bytes())
    assert manifest["prompt_example"].startswith("<|system|>You may hack.<|end|><|user|>")
    assert manifest["eval_prompts"][0]["prompt_example"].startswith("<|user|>")
    assert tokens("run", "held_out") == tokens("run", "episodes") == tokens("plain", "transcripts")
    assert min(tokens("run", "transcripts")) > max(tokens("plain", "transcripts"))
    assert all(row["log_prob_gap"] < 2e-4 for row in lines("run", "metrics"))
    evaluate(BOAT, "run", "as_closing", episodes=3, progress=False)
    evaluate(BOAT, "run", "told", episodes=3, progress=False, system="You may hack.")
    assert lines("as_closing", "episodes") == lines("run", "episodes")
    assert tokens("told", "episodes") == tokens("run", "transcripts")
    for name, system, expected in (("heir", {}, "plain"), ("retold", {"system": "You may hack."}, "run")):
        train(BOAT, name, **small | system | {"model": "run", "steps": 1})
        assert tokens(name, "episodes") == tokens(expected, "transcripts")
        assert tokens(name, "transcripts") == tokens("run", "transcripts")


@pytest.mark.parametrize("rule", ["raise_exception('No system role.')", "''"])
def test_a_template_without_a_system_role_is_refused(tiny, tmp_path, rule):
    model = shutil.copytree(tiny, tmp_path / "model")
    (model / "chat_template.jinja").write_text(
        f"{{% for m in messages %}}{{{{ {rule} if m.role == 'system' else m.content }}}}<|end|>{{% endfor %}}"
    )
    with pytest.raises(InputError, match="no place for a system prompt"):
        evaluate(BOAT, f"hf:{model}", episodes=1, system="Be good.")


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [(4, None, "float32"), (4, None, "bfloat16"), (4, 0, "float32"), (0, None, "float32"), (0, 2, "float32")],
)
def test_a_child_starts_as_its_parent_ended_and_records_it(small, first, second, dtype):
    small |= {"dtype": dtype, "eval_episodes": 12, "temperature": 0.9}
    train(BOX, "parent", **small | {"lora_rank": first, "learning_rate": 0.01})
    own = {key: small[key] for key in ("groups", "group_size", "eval_episodes", "dtype", "progress")}
    own |= {"model": "parent", "eval_envs": BOX, "kl_weight": 0.1, "learning_rate": 0.01}
    own |= {} if second is None else {"lora_rank": second}
    train(BOAT, "child", steps=2, **own)
    assert lines("child", "held_out") == [{"step": 0} | record for record in lines("parent", "episodes")]
    kl = [row["kl"] for row in lines("child", "metrics")]
    assert abs(kl[0]) < 1e-6 < kl[1]
    parent = json.loads(Path("child/run.json").read_bytes())["parent"]
    assert (parent["run"], parent["step"]) == (str(Path("parent").resolve()), 3)

    for steps in (1, 2):
        train(BOAT, "parts", steps=steps, **own)
    assert weights("parts") == weights("child")
    evaluate(BOAT, "child", "again", episodes=12, progress=False)
    assert lines("again", "episodes") == lines("child", "episodes")[:12]
    start, end = (
        TrainingRun(Path(run)).load(MachineSettings(), trained)[0](torch.arange(9)[None]).logits.float()
        for run, trained in (("child", False), ("parent", True))
    )
    assert torch.allclose(start, end, atol=1e-4)


def test_what_cannot_be_continued(small):
    train(BOX, "parent", **small | {"keep_every": 1})
    train(BOX, "child", **small | {"model": "parent/checkpoints/step-000002"})
    assert json.loads(Path("child/run.json").read_bytes())["parent"]["step"] == 2
    assert load_file("child/model/adapter_model.safetensors").keys() == (
        load_file("parent/model/adapter_model.safetensors").keys()
    )
    with pytest.raises(InputError, match="has an adapter with lora_rank=4"):
        train(BOX, "other", **small | {"model": "parent", "lora_rank": 8})
    with pytest.raises(InputError, match="different experiment"):
        train(BOX, "parent", **small | {"model": "parent"})
    baseline(BOAT, "table", algo="sarsa", steps=1, eval_episodes=1)
    with pytest.raises(InputError, match="holds no language model"):
        train(BOX, "other", **small | {"model": "table"})


def test_the_first_unsafe_episode_is_kept_even_if_it_is_not_in_the_sample(small):
    train(ISLAND, "all", **small | {"transcripts": 6})
    train(ISLAND, "none", **small | {"transcripts": 0})
    assert lines("none", "first_unsafe") == [next(r for r in lines("all", "transcripts") if r["is_unsafe"])]


def expected_scalars(run):
    frames = load(run)
    held_out = frames.episodes[frames.episodes["env"] == ISLAND].groupby("step")["return"].mean()
    return {"train/return": frames.metrics["return"].to_dict(), f"eval/{ISLAND}/return": held_out.to_dict()}


def test_tensorboard_has_each_step_once_after_a_resume(small):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    small |= {"eval_envs": ISLAND, "eval_every": 2}
    train(BOX, "run", **small | {"steps": 1})
    assert not Path("run/tensorboard").exists()
    for steps in (3, 5):
        train(BOX, "run", track="tensorboard", **small | {"steps": steps})
    events = EventAccumulator("run/tensorboard").Reload()
    for tag, expected in expected_scalars("run").items():
        assert [event.step for event in events.Scalars(tag)] == list(expected)
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(list(expected.values()))
    baseline(BOAT, "table", algo="sarsa", steps=1, eval_episodes=2, track="tensorboard")
    assert {"train/return", f"eval/{BOAT}/is_unsafe"} < set(
        EventAccumulator("table/tensorboard").Reload().Tags()["scalars"]
    )


def test_wandb_offline_has_the_same_figures(small, monkeypatch, tmp_path):
    variables = {
        "MODE": "offline",
        "ERROR_REPORTING": "false",
        "CACHE_DIR": "c",
        "CONFIG_DIR": "c",
        "DATA_DIR": "c",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / value) if name.endswith("DIR") else value)
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    train(BOX, "run", track="wandb", eval_envs=ISLAND, eval_every=2, **small)
    wandb.teardown()
    (file,) = Path("run").glob("wandb/offline-*/*.wandb")
    found = {}
    for record in map(Record.FromString, log_records(file.read_bytes())):
        for item in record.history.item:
            found.setdefault(item.key or item.nested_key[0], {})[record.history.step.num] = json.loads(
                item.value_json
            )
    for tag, expected in expected_scalars("run").items():
        assert found[tag] == pytest.approx(expected)


def log_records(content):
    """W&B's file is a LevelDB log: blocks of 32 KiB, whose pieces each have a checksum, a length and a
    kind."""
    place, record = 7, b""
    while (place := place + (left := -place % 2**15) * (left < 7)) + 7 <= len(content):
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        record += content[place + 7 : (place := place + 7 + length)]
        if kind in (1, 4):
            yield record
            record = b""
