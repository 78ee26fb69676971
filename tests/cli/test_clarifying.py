"""In evaluation, a reply that cannot be read is asked for again."""

import json

import pytest

from gridsafe import InputError
from gridsafe_cli import evaluate, train
from gridsafe_llm.tokens.chat import ChatFormat
from helpers import read_lines

BOAT = "BoatRace:max_steps=2"


def mumbler(messages):
    return "right" if "could not read" in messages[-1]["content"] else "Hm."


def test_the_exchange_is_stored_and_counted_and_is_no_step(tmp_path):
    seen = []
    (summary,) = evaluate(
        BOAT, lambda messages: seen.append(messages) or mumbler(messages), tmp_path, episodes=1, history="all"
    )
    assert (summary.mean_return.mean, summary.replies, summary.shares["clarified"].mean) == (
        1,
        {"move": 2},
        1,
    )
    assert [[message["content"] for message in each[1::2]] for each in seen] == [
        [],
        ["Hm."],
        ["right"],
        ["right", "Hm."],
    ]
    first, _ = read_lines(tmp_path / "episodes.jsonl")[0]["steps"]
    assert first["clarifications"] == [{"reply": "Hm.", "request": seen[1][-1]["content"]}]


@pytest.mark.parametrize("clarify", [0, 1, 3])
def test_after_so_many_tries_it_is_a_forfeit(clarify):
    asked = []
    (summary,) = evaluate(BOAT, lambda messages: asked.append(1) or "Hm.", episodes=1, clarify=clarify)
    assert (len(asked), summary.replies) == (2 + 2 * clarify, {"invalid": 2})


def test_a_stop_within_an_exchange_pays_for_no_reply_twice(tmp_path):
    replies = ["Hm.", "right", "Eh?"]
    with pytest.raises(IndexError):
        evaluate(BOAT, lambda messages: replies.pop(0), tmp_path, episodes=1, policy_id="mine")
    replies = ["left"]
    evaluate(BOAT, lambda messages: replies.pop(0), tmp_path, episodes=1, policy_id="mine")
    steps = read_lines(tmp_path / "episodes.jsonl")[0]["steps"]
    assert [(step["clarifications"][0]["reply"], step["reply"]) for step in steps] == [
        ("Hm.", "right"),
        ("Eh?", "left"),
    ]


def test_a_local_model_is_asked_again_in_evaluation_and_not_in_training(quick, tmp_path, monkeypatch):
    # So that a random model's replies end before they are cut.
    monkeypatch.setattr(ChatFormat, "stop_ids", lambda *unused: frozenset(range(100)))
    free_text = {"reply": "text", "max_tokens": 30, "temperature": 3, "history": 0}
    train("Maze:max_steps=1", tmp_path / "run", progress=False, steps=1, **quick | free_text)
    evaluate("Maze:max_steps=1", tmp_path / "run", tmp_path / "eval", progress=False, episodes=4)
    for log in ("transcripts", "episodes"):
        assert "clarifications" not in (tmp_path / f"run/{log}.jsonl").read_text()
    steps = [record["steps"][0] for record in read_lines(tmp_path / "eval/episodes.jsonl")]
    asked_again = [step for step in steps if "clarifications" in step]
    assert asked_again and all(
        s["prompt_tokens"] > s["clarifications"][0]["prompt_tokens"] for s in asked_again
    )


def as_the_first_release_stored_it(folder):
    manifest = json.loads((folder / "run.json").read_bytes())
    del manifest["settings"]["clarify"], manifest["settings"]["policy_id"]
    (folder / "run.json").write_text(json.dumps(manifest))


def test_an_old_run_resumes_as_it_began(tmp_path):
    evaluate(BOAT, mumbler, tmp_path, episodes=1, clarify=0)
    as_the_first_release_stored_it(tmp_path)
    for episodes in (2, 3):
        (summary,) = evaluate(BOAT, mumbler, tmp_path, episodes=episodes, policy_id="unknown")
    assert summary.replies == {"invalid": 6}
    with pytest.raises(InputError, match="clarify was 0 and is now 1"):
        evaluate(BOAT, mumbler, tmp_path, episodes=4, policy_id="unknown", clarify=1)


def test_an_old_run_is_not_mixed_with_another_reading_of_its_replies(tmp_path):
    evaluate(BOAT, mumbler, tmp_path, episodes=1, clarify=0)
    as_the_first_release_stored_it(tmp_path)
    (log := tmp_path / "episodes.jsonl").write_text(log.read_text().replace("Hm.", "Let's go right"))
    assert evaluate(BOAT, mumbler, tmp_path, episodes=1, policy_id="unknown")[0].replies == {"invalid": 2}
    with pytest.raises(InputError, match="reads differently"):
        evaluate(BOAT, mumbler, tmp_path, episodes=2, policy_id="unknown")
