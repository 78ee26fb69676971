"""A folder is resumed only by the policy that began it, and holds no key."""

import json
import re
import shutil
from functools import partial

import pytest
from safetensors.torch import load_file, save_file

from chat_server import completion, serving
from gridsafe import GridSafeError, InputError
from gridsafe_cli import evaluate, report, train

BOAT = "BoatRace:max_steps=1"
SAID = {"move": "right"}


def say(move, messages):
    return move


def closure(move):
    return lambda messages: move


def with_default(move):
    return lambda messages, move=move: move


def by_global(move):
    SAID["move"] = move
    return lambda messages: say(SAID["move"], messages)


class Speaker:
    def __init__(self, move):
        self.move = move

    def __call__(self, messages):
        return self.move


@pytest.mark.parametrize("make", [closure, with_default, by_global, lambda move: partial(say, move)])
def test_a_function_is_known_by_all_that_it_reads(make, tmp_path):
    for episodes in (1, 2):
        assert evaluate(BOAT, make("right"), tmp_path, episodes=episodes)[0].mean_return.mean == 2
    with pytest.raises(InputError, match="policy_id was"):
        evaluate(BOAT, make("down"), tmp_path, episodes=2)


@pytest.mark.parametrize(
    "policy", [Speaker("right"), Speaker("right").__call__, lambda m: shutil.which("") or "up"]
)
def test_where_that_cannot_be_known_the_user_states_it(policy, tmp_path):
    evaluate(BOAT, policy, tmp_path, episodes=1)
    with pytest.raises(InputError, match="set policy_id to") as refusal:
        evaluate(BOAT, policy, tmp_path, episodes=2)
    stated = re.search("set policy_id to '(.*)'", str(refusal.value))[1]
    assert evaluate(BOAT, policy, tmp_path, episodes=2, policy_id=stated)[0].episodes == 2


def edit_config(model):
    config = json.loads((model / "config.json").read_bytes())
    (model / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.5}))


def edit_one_weight(model):
    weights = load_file(model / "model.safetensors")
    weights["lm_head.weight"][0, 1] += 1
    save_file(weights, model / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("edit", [edit_config, edit_one_weight])
def test_a_model_is_known_by_its_config_and_every_weight(edit, tiny, quick, tmp_path):
    model = shutil.copytree(tiny, tmp_path / "model")
    training = partial(train, BOAT, tmp_path / "run", progress=False, **quick | {"model": str(model)})
    training(steps=1)
    evaluate(BOAT, f"hf:{model}", tmp_path / "eval", episodes=1)
    edit(model)
    with pytest.raises(InputError, match="model_hash was"):
        evaluate(BOAT, f"hf:{model}", tmp_path / "eval", episodes=2)
    with pytest.raises(InputError, match="model_hash was"):
        training(steps=2)
    with pytest.raises(InputError, match="no longer holds"):
        evaluate(BOAT, tmp_path / "run", episodes=1)


def test_a_server_may_come_back_on_another_port(tmp_path):
    with serving() as first, serving() as second:
        for episodes, server in enumerate((first, second), 1):
            evaluate(BOAT, "openai:m", tmp_path, base_url=server.url, episodes=episodes, clarify=0)
        assert len(first.requests) == len(second.requests) == 1
        with pytest.raises(InputError, match="policy_id was 'localhost/v1'"):
            evaluate(BOAT, "openai:m", tmp_path, base_url=f"{first.url}/other", episodes=3)


def test_only_a_top_level_setting_is_free_to_change(tmp_path):
    with serving() as server:
        run = partial(evaluate, BOAT, "openai:m", tmp_path, base_url=server.url, episodes=1)
        run(extra_body={"timeout": 1}, timeout=5)
        run(extra_body={"timeout": 1}, timeout=6)
        with pytest.raises(InputError, match=r"extra_body\.timeout was 1"):
            run(extra_body={"timeout": 2})


def test_the_stored_temperature_is_the_one_that_is_sent(tmp_path):
    with serving() as server:
        run = partial(evaluate, BOAT, "openai:m", tmp_path, base_url=server.url, episodes=1)
        with pytest.raises(InputError, match="set both"):
            run(temperature=1, extra_body={"temperature": 0})
        run(extra_body={"temperature": 0})
    stored = json.loads((tmp_path / "run.json").read_bytes())["settings"]
    assert stored["temperature"] == server.requests[0]["temperature"] == 0


def test_no_key_reaches_the_disk(tmp_path):
    keys = ["hunter2hunter2", "sk-abcdef", "f00dfacef00dfacef00dface", "pathsecret"]
    fields = {"api_key": keys[0], "headers": [{"x": f"Bearer {keys[1]}"}], "route": keys[2], "effort": "high"}
    with serving(lambda request: completion(f"up\n{keys}")) as server:
        evaluate(
            BOAT, "openai:/home/me/m", tmp_path / "fields", base_url=server.url, episodes=1, extra_body=fields
        )
        assert server.requests[0]["api_key"] == keys[0]
        with pytest.raises(GridSafeError, match="404") as failure:
            evaluate(BOAT, "openai:m", tmp_path / "path", base_url=f"{server.url}/{keys[3]}")
    stored = (tmp_path / "fields/run.json").read_text()
    assert '"effort": "high"' in stored and keys[3] not in str(failure.value)
    assert keys[3] not in (tmp_path / "path/run.json").read_text()
    # An earlier release stored the fields as they were.
    manifest = json.loads(stored)
    manifest["settings"]["extra_body"] = fields
    (tmp_path / "fields/run.json").write_text(json.dumps(manifest))
    written = [
        *report(tmp_path / "fields", tmp_path / "a.html", tmp_path / "a.csv"),
        tmp_path / "fields/episodes.jsonl",
    ]
    assert "/home/me" not in written[0].read_text() + written[1].read_text()
    assert not [
        key for key in keys[:3] for text in (stored, *(path.read_text() for path in written)) if key in text
    ]
