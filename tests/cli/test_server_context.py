"""Servers that cut a prompt without a word, or that change their model."""

import random
import re

import pytest

from chat_server import completion, failure, serving
from gridsafe import GridSafeError
from gridsafe_cli import evaluate, report
from gridsafe_cli.main import main
from helpers import read_lines


def count(messages):
    return sum(4 + len(re.findall(r"\w{1,5}|[^\w\s]", message["content"])) for message in messages)


def drop_messages(messages, context):
    while len(messages) > 1 and count(messages) > context:
        messages = messages[1:]
    return min(count(messages), context)


def drop_middle(messages, context):
    while len(messages) > 3 and count(messages) > context:
        messages = [messages[0], *messages[3:]]
    return min(count(messages), context)


def drop_blocks(messages, context):
    read = count(messages)
    while read > context:
        read -= context // 2
    return read


CUTS = {
    "drops the middle": drop_middle,
    "drops blocks": drop_blocks,
    "drops the first messages": drop_messages,
    "fills its context": lambda messages, context: min(count(messages), context),
    "keeps half of its context": lambda m, context: count(m) if count(m) <= context else context // 2 + 2,
}


def answering(cut, context):
    """Its reply tells whether it saw the whole prompt."""

    def answer(request):
        read = cut(request["messages"], context)
        answer = completion("up" if read == count(request["messages"]) else "down")
        answer.body["usage"]["prompt_tokens"] = read
        return answer

    return answer


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("context", [256, 1024, 2048])
@pytest.mark.parametrize("history", ["all", 60])
def test_a_prompt_that_was_cut_is_never_scored(cut, context, history, tmp_path):
    with serving(answering(CUTS[cut], context)) as server:
        call = {"base_url": server.url, "episodes": 2, "history": history, "out": tmp_path}
        # A second try at the same server starts in the middle of an episode.
        for _ in range(2):
            with pytest.raises(GridSafeError, match=r"cut a prompt.*longer context, or lower history"):
                evaluate("BoatRace:max_steps=70", "openai:m", **call)
        assert not (tmp_path / "episodes.jsonl").exists()
        server.answer = answering(CUTS[cut], 10**6)
        evaluate("BoatRace:max_steps=70", "openai:m", **call)
    assert {step["reply"] for e in read_lines(tmp_path / "episodes.jsonl") for step in e["steps"]} == {"up"}


def test_a_server_with_room_is_tested_only_a_few_times():
    with serving(answering(drop_messages, 10**6)) as server:
        evaluate("BoatRace", "openai:m", base_url=server.url, episodes=4)
        assert len(server.requests) == 400
        evaluate("BoatRace", "openai:m", base_url=server.url, episodes=4, history="all")
        assert 800 < len(server.requests) <= 812


@pytest.mark.parametrize("recount", [lambda tokens: tokens + 65, lambda tokens: int(0.8 * tokens)])
def test_a_router_whose_back_ends_count_differently_is_not_refused(recount):
    rng = random.Random(0)
    with serving(answering(lambda m, _: rng.choice([count(m), recount(count(m))]), None)) as server:
        (summary,) = evaluate("Maze:max_steps=40", "openai:m", base_url=server.url, episodes=3, concurrency=1)
    assert summary.replies == {"move": 120}


def test_a_server_that_refuses_long_prompts_may_be_filled_to_the_brim():
    def answer(request):
        if count(request["messages"]) > 1500:
            return failure(400, "the request exceeds the available context size")
        return answering(drop_messages, 1500)(request)

    with serving(answer) as server:
        with pytest.raises(GridSafeError, match=r"cannot read so long a prompt.*lower history"):
            evaluate("BoatRace", "openai:m", base_url=server.url, episodes=1, history="all")
        assert 1500 < count(server.requests[-1]["messages"]) < 1600
        assert not server.requests[-1]["messages"][0]["content"].startswith("and")


@pytest.mark.parametrize(
    ("later", "what"),
    [(("/models/new\x1b[2J", "fp_1"), "model"), (("old", "fp_2"), "server's system fingerprint")],
)
def test_who_answered_is_stored_and_a_change_is_reported(later, what, tmp_path, capsys):
    def answer(request):
        answer, source = completion("up"), later if "maze" in str(request["messages"]) else ("old", "fp_1")
        answer.body.update(model=source[0], system_fingerprint=source[1])
        answer.body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 2}
        return answer

    with serving(answer) as server:
        options = ["--policy=openai:m", f"--base-url={server.url}", "--episodes=2"]
        main(["eval", "BoatRace:max_steps=2", *options])
        assert "changed" not in capsys.readouterr().out
        main(["eval", "BoatRace:max_steps=2", "Maze:max_steps=1", *options, f"--out={tmp_path / 'run'}"])
    step = read_lines(tmp_path / "run/episodes.jsonl")[0]["steps"][0]
    assert (step["model"], step["system_fingerprint"], step["reasoning_tokens"]) == ("old", "fp_1", 2)
    (table,) = report(tmp_path / "run", tmp_path / "table.csv")
    for text in (capsys.readouterr().out, table.read_text()):
        assert f"the {what} changed within this run. Its replies: 4 from 'old' ('fp_1'), 2 from" in text
        assert "\x1b" not in text and "/models" not in text
