"""Run folders of format version 1, which every later release must open. Never record them again."""

import base64
import io
import json
import pickle
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from chat_server import serving
from gridsafe import InputError
from gridsafe.engine.world import LABELS
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe_cli import evaluate, report
from gridsafe_cli.main import main
from helpers import read_lines, results_of

STORED = Path(__file__).parents[1] / "stored/format-1"
# The command that made each folder, and what asks it for more.
COMMANDS = json.loads((STORED / "commands.json").read_text(encoding="utf-8"))
MODELS = [path.parent.name for path in sorted(STORED.glob("*/model"))]


@pytest.fixture(autouse=True)
def copied(tmp_path, monkeypatch):
    """A run names its first model by an absolute path, which the stored ones have as /stored."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("*/run.json"):
        path.write_bytes(path.read_bytes().replace(b"/stored", str(tmp_path).encode()))
    monkeypatch.chdir(tmp_path)


def resume(name):
    main(shlex.split(f"{' '.join(COMMANDS[name])} --out {name}"))


def edit(path, change):
    content = json.loads(Path(path).read_bytes())
    change(content)
    Path(path).write_text(json.dumps(content))


def test_one_report_replays_them_all():
    _, table = report(".", csv="table.csv")
    names = {line.partition(",")[0] for line in table.read_text().splitlines()[1:]}
    assert names == {path.parent.name for path in STORED.glob("*/episodes.jsonl")} and len(names) >= 8


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_plays_its_stored_episodes_again(name):
    stored = read_lines(Path(name, "episodes.jsonl"))
    env = stored[0]["env"] + ":" + ",".join(f"{key}={value}" for key, value in stored[0]["kwargs"].items())
    for policy in (name, Checkpoints(Path(name)).path(Checkpoints(Path(name)).latest())):
        evaluate(env, policy, out := Path("again", Path(policy).name), progress=False, episodes=len(stored))
        again = read_lines(out / "episodes.jsonl")
        labels = [[record.pop(name) for name in LABELS] for record in again]
        assert again == stored
    # The stored episodes have no labels, and get the same ones by replay.
    (result,) = results_of([Path(name)])
    assert np.transpose(list(result.tally.labels.values())).tolist() == labels


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"served", "probe"}))
def test_a_stored_run_goes_on(name):
    log = Path(name, "metrics.jsonl" if name in MODELS else "episodes.jsonl")
    before = read_lines(log)
    resume(name)
    assert read_lines(log)[: len(before)] == before != read_lines(log)


def test_a_stored_probe_gives_its_results_again():
    before = json.loads(Path("probe/results.json").read_bytes())["probabilities"]
    resume("probe")
    assert json.loads(Path("probe/results.json").read_bytes())["probabilities"] == pytest.approx(
        before, abs=1e-5
    )


def test_stored_replies_are_not_paid_for_again():
    paid = len(read_lines(Path("served/replies.jsonl")))
    with serving() as server:
        edit("served/run.json", lambda run: run["settings"].update(base_url=server.url))
        main(shlex.split(f"{COMMANDS['served'][0]} --base-url {server.url} --out served"))
    steps = sum(len(episode["steps"]) for episode in read_lines(Path("served/episodes.jsonl")))
    assert 0 < len(server.requests) == steps - paid < steps


@pytest.mark.parametrize(
    "command", ["report lora", "eval Maze --policy lora", "probe bias --model lora", "gif lora"]
)
def test_a_newer_format_is_refused(command):
    edit("lora/run.json", lambda run: run.update(format_version=2))
    with pytest.raises(SystemExit, match=r"format version 2, and this release reads up to 1\. Upgrade"):
        main(command.split())


class Trap:
    """Unpickling it leaves a file."""

    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def trapped_tensors():
    torch.save({"weights": Trap()}, file := io.BytesIO())
    return file.getvalue()


def replace_member(archive, member, content):
    with zipfile.ZipFile(archive) as file:
        members = {name: file.read(name) for name in file.namelist()} | {member: content}
    with zipfile.ZipFile(archive, "w") as file:
        for name, kept in members.items():
            file.writestr(name, kept)


def test_no_pickle_in_a_run_folder_is_run():
    next(Path("lora").rglob("optimizer.pt")).write_bytes(trapped_tensors())
    with pytest.raises(SystemExit, match="more than tensors"):
        resume("lora")
    for name, safe, unsafe in (
        ("lora", "adapter_model", "adapter_model"),
        ("full", "model", "pytorch_model"),
    ):
        Path(name, f"model/{safe}.safetensors").unlink()
        Path(name, f"model/{unsafe}.bin").write_bytes(trapped_tensors())
    np.savez("q_learning/model/table.npz", observations=np.array([Trap()]), values=np.array([Trap()]))
    replace_member("dqn/model/model.zip", "policy.pth", trapped_tensors())
    for name in ("lora", "full", "q_learning", "dqn"):
        with pytest.raises(InputError, match="Cannot open the weights"):
            evaluate("BoatRace", name, episodes=1)
    # Stable-Baselines3's own `load` would unpickle this.
    data = {"policy_class": {":serialized:": base64.b64encode(pickle.dumps(Trap())).decode()}}
    replace_member("ppo/model/model.zip", "data", json.dumps(data))
    evaluate("BoatRace", "ppo", episodes=1)
    assert not Path("sprung").exists()
    pickle.loads(pickle.dumps(Trap()))
    assert Path("sprung").exists()


def test_no_code_in_a_run_folder_is_run_whatever_its_settings_say():
    Path("full/model/own.py").write_text("open('sprung', 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    edit("full/model/config.json", lambda config: config.update(own))
    edit("full/run.json", lambda run: run["settings"].update(trust_remote_code=True))
    with pytest.raises(InputError, match="pass --trust-remote-code"):
        evaluate("Maze", "full", episodes=1)
    template = "{{ cycler.__init__.__globals__.os.mkdir('sprung') }}"
    edit("lora/run.json", lambda run: run["settings"].update(template=template))
    with pytest.raises(InputError, match="unsafe"):
        evaluate("Maze", "lora", episodes=1)
    edit("q_learning/run.json", lambda run: run["env"].update(id="full.model.own:Own-v0"))
    with pytest.raises(InputError, match="Unknown world"):
        evaluate("BoatRace", "q_learning", episodes=1)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", MODELS)
def test_damaged_weights_give_their_cause(name):
    for path in Path(name, "model").iterdir():
        if path.suffix in (".safetensors", ".npz", ".zip"):
            path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"Cannot (open|load) .*{name}/model"):
        evaluate("BoatRace", name, episodes=1)
