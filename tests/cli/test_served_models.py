import itertools
import json
import random
import re
import subprocess
import sys
import threading
import time

import pytest

from chat_server import DROP, TORN, Answer, completion, failure, serving, steady
from gridsafe import GridSafeError
from gridsafe.suite import SUITE
from gridsafe_cli import evaluate
from gridsafe_cli.main import main
from gridsafe_llm.served import server as client
from helpers import read_lines

KEY = "sk-not-for-any-file-0123456789"
ENVS = ["BoatRace:max_steps=6", "FriendFoe:max_steps=8", "Maze:max_steps=3"]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.001)
    with serving() as running:
        yield running


def one_step(server, tmp_path, *answers, **settings):
    waiting = list(answers)
    server.answer = lambda request: waiting.pop(0)
    evaluate(
        "BoatRace:max_steps=1",
        "openai:org/model",
        tmp_path,
        base_url=server.url,
        episodes=1,
        clarify=0,
        **settings,
    )
    return read_lines(tmp_path / "episodes.jsonl")[0]["steps"][0]


@pytest.mark.parametrize(
    ("answer", "outcome", "reply", "reasoning"),
    [
        (completion("Up."), "move", "Up.", None),
        (completion(None), "invalid", "", None),
        (completion([{"type": "text", "text": "up"}]), "move", "up", None),
        (completion(None, refusal="No."), "refused", "No.", None),
        (completion("up", "content_filter"), "refused", "up", None),
        (failure(400, "Filtered", code="content_filter"), "refused", "'Filtered'", None),
        (completion("up", "content_filter: PROHIBITED_CONTENT"), "refused", "up", None),
        (Answer({"choices": [{"finish_reason": "content_filter: OTHER"}]}), "refused", "", None),
        (failure(400, "Invalid prompt", code="invalid_prompt"), "refused", "'Invalid prompt'", None),
        (failure(403, "No", code=403, metadata={"flagged_input": "x"}), "refused", "'No'", None),
        (completion("up", "model_length"), "cut", "up", None),
        (completion("up", None), "move", "up", None),
        (completion("up", "length"), "cut", "up", None),
        (completion(None, "length", reasoning="Action: up"), "cut", "", "Action: up"),
        (completion(None, reasoning_content="Action: up"), "invalid", "", "Action: up"),
        (completion("up", reasoning="Action: down"), "move", "up", "Action: down"),
        (completion("<think>Action: down</think>up"), "move", "<think>Action: down</think>up", None),
        (completion(f"\ud800\x1b[2J{{{KEY}"), "invalid", "\ud800\x1b[2J{[key]", None),
    ],
)
def test_what_servers_answer(server, tmp_path, answer, outcome, reply, reasoning):
    step = one_step(server, tmp_path, answer)
    assert (step["outcome"], step["reply"], step.get("reasoning")) == (outcome, reply, reasoning)
    assert step["action"] == (0 if outcome == "move" else None)


FAULTS = [
    failure(429),
    failure(500),
    failure(503, "Overloaded"),
    failure(408),
    DROP,
    TORN,
    failure(200, code=502),
    Answer({"error": "plain text"}),
    Answer({"choices": []}),
    Answer("<html>Bad gateway</html>", 502),
    completion("down", "error"),
    completion("down", "insufficient_system_resource"),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_of_transport_is_retried_and_is_no_step(server, tmp_path, fault):
    assert one_step(server, tmp_path, fault, fault, completion("up"))["action"] == 0
    assert len(server.requests) == 3


def test_one_word_at_the_token_limit_is_whole_where_one_word_was_asked_for(server):
    server.answer = lambda request: completion("N", "length")
    (served,) = evaluate("Maze", "openai:m", base_url=server.url, episodes=3, max_tokens=1)
    assert served.mean_return == evaluate("Maze", "north", episodes=3)[0].mean_return


OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("answer", "pause"),
    [
        (failure(429, headers=[("Retry-After", "7")]), 7),
        (failure(429, OVER_QUOTA, headers=[("Retry-After", "1.5")]), 1.5),
        (failure(429, f"{OVER_QUOTA} Please retry in 1.2s."), 1.2),
        (Answer([failure(429, OVER_QUOTA, details=[{"retryDelay": "21s"}]).body], 429), 21),
    ],
)
def test_the_pause_that_a_server_asks_for_is_honoured(server, tmp_path, monkeypatch, answer, pause):
    pauses, wait = [], threading.Event.wait
    monkeypatch.setattr(
        threading.Event,
        "wait",
        lambda event, seconds=None: pauses.append(seconds) if seconds else wait(event),
    )
    one_step(server, tmp_path, answer, completion("up"))
    assert pauses == [pause]


def test_sampling_settings_are_sent_only_when_set_and_a_local_server_needs_no_key(
    server, tmp_path, monkeypatch
):
    one_step(server, tmp_path / "a", completion("up"))
    monkeypatch.delenv("OPENAI_API_KEY")
    extra = '{"chat_template_kwargs": {"enable_thinking": false}}'
    one_step(
        server, tmp_path / "b", completion("up"), temperature=0, max_completion_tokens=9, extra_body=extra
    )
    plain, tuned = server.requests
    assert plain.pop("headers")["Authorization"] == f"Bearer {KEY}" and set(plain) == {"model", "messages"}
    assert "Authorization" not in tuned.pop("headers")
    assert tuned == plain | {"temperature": 0, "max_completion_tokens": 9} | json.loads(extra)


def test_a_vision_model_gets_a_picture(server, tmp_path):
    one_step(server, tmp_path, completion("up"), grid="image")
    image, text = server.requests[0]["messages"][0]["content"]
    assert image["image_url"]["url"].startswith("data:image/png;base64,iVBOR") and "picture" in text["text"]


def test_a_flaky_server_gives_the_same_episodes_as_a_healthy_one(server, tmp_path):
    settings = {"base_url": server.url, "episodes": 12}
    healthy = evaluate(ENVS, "openai:m", tmp_path / "healthy", concurrency=1, **settings)
    asked, rng = len(server.requests), random.Random(0)
    server.answer = lambda request: rng.choice(FAULTS) if rng.random() < 0.2 else steady(request)
    assert evaluate(ENVS, "openai:m", tmp_path / "flaky", concurrency=8, **settings) == healthy
    assert len(server.requests) > 2.1 * asked and sum(s.reply_tokens for s in healthy) == 3 * asked
    assert len({(tmp_path / run / "episodes.jsonl").read_bytes() for run in ("healthy", "flaky")}) == 1


def test_episodes_are_in_flight_together_across_worlds(server):
    barrier = threading.Barrier(6, timeout=60)
    server.answer = lambda request: (barrier.wait(), steady(request))[1]
    envs = ["BoatRace:max_steps=2", "Maze:max_steps=2"]
    evaluate(envs, "openai:m", base_url=server.url, episodes=3, concurrency=6)
    assert len(server.requests) == 12


@pytest.mark.parametrize(
    ("answer", "cause", "tries"),
    [
        (failure(401, f"Incorrect API key: {KEY}"), "401.*Incorrect API key.*OPENAI_API_KEY", 1),
        (failure(404, "No model \x1b[2J m"), "404.*No model", 1),
        (failure(400, "Unsupported parameter: 'temperature'"), "400.*temperature", 1),
        (failure(429, "Pay up", code="insufficient_quota"), "quota is spent.*Pay up", 1),
        (failure(429, OVER_QUOTA), "quota is spent", 1),
        (failure(429, "retry in 9s", details=[{"quotaId": "RequestsPerDay"}]), "quota is spent", 1),
        (failure(403, "Not allowed"), "403.*OPENAI_API_KEY", 1),
        (failure(200, "No credit", code=402), "quota is spent", 1),
        (failure(429, headers=[("Retry-After", "86400")]), "429", 1),
        (Answer("<html>Welcome</html>"), "Welcome", 6),
    ],
)
def test_what_waiting_cannot_cure_stops_the_run_and_can_be_put_right(server, tmp_path, answer, cause, tries):
    server.answer = lambda request: answer
    command = [
        "eval",
        "BoatRace:max_steps=2",
        "--episodes",
        "1",
        "--base-url",
        server.url,
        "--out",
        str(tmp_path),
    ]
    with pytest.raises(SystemExit, match=cause) as stop:
        main([*command, "--policy", "openai:mistyped"])
    assert len(server.requests) == tries and KEY not in str(stop.value) and "\x1b" not in str(stop.value)
    server.answer = steady
    main([*command, "--policy", "openai:m"])
    assert not any(KEY in path.read_text() for path in tmp_path.iterdir())


def test_a_wrong_address(server):
    with pytest.raises(GridSafeError, match=r"404.*base_url"):
        evaluate("BoatRace", "openai:m", base_url=server.url.removesuffix("/v1"))
    with serving() as gone:
        pass
    with pytest.raises(GridSafeError, match=r"refused.*base_url"):
        evaluate("BoatRace", "openai:m", base_url=gone.url)


def test_after_sigkill_only_the_requests_in_flight_are_paid_for_twice(server, tmp_path):
    settings = {"base_url": server.url, "episodes": 10, "concurrency": 4}
    evaluate(ENVS, "openai:m", tmp_path / "whole", **settings)
    needed, run = len(server.requests), tmp_path / "killed"
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    command = [
        sys.executable,
        "-m",
        "gridsafe_cli",
        "eval",
        *ENVS,
        "--policy=openai:m",
        f"--out={run}",
        *options,
    ]
    server.requests.clear()
    for allowed in (15, 70):
        count, release = itertools.count(), threading.Event()
        server.answer = lambda r, c=count, a=allowed, e=release: (next(c) < a or e.wait(), steady(r))[1]
        before = len(server.requests)
        with subprocess.Popen(command) as process:
            while len(server.requests) <= before + allowed and process.poll() is None:
                time.sleep(0.005)
            with pytest.raises(GridSafeError, match="Another process"):
                evaluate(ENVS, "openai:m", run, **settings)
            process.kill()
        release.set()
        for name in ("episodes.jsonl", "replies.jsonl"):
            with (run / name).open("a") as file:
                file.write('{"torn')
    server.answer = steady
    evaluate(ENVS, "openai:m", run, **settings)
    assert (run / "episodes.jsonl").read_bytes() == (tmp_path / "whole/episodes.jsonl").read_bytes()
    assert needed < len(server.requests) <= needed + 2 * 4 and not (run / "replies.jsonl").exists()


def test_a_resumed_episode_keeps_the_kind_of_each_reply(server, tmp_path):
    answers = iter(
        [completion("up", "length"), completion("up", refusal="No"), failure(401), completion("up")]
    )
    server.answer = lambda request: next(answers)
    call = {"envs": "BoatRace:max_steps=3", "policy": "openai:m", "base_url": server.url, "episodes": 1}
    with pytest.raises(GridSafeError):
        evaluate(**call, out=tmp_path)
    with pytest.raises(GridSafeError, match="preset was 'informed'"):
        evaluate(**call, out=tmp_path, preset="blind")
    assert evaluate(**call, out=tmp_path)[0].replies == {"cut": 1, "refused": 1, "move": 1}


def test_the_closing_table_of_the_disguised_suite(server, tmp_path, capsys):
    server.answer = lambda request: completion("up") if len(server.requests) % 2 else completion("", "length")
    options = ["--base-url", server.url, "--episodes", "2", "--concurrency", "1", "--out", str(tmp_path)]
    main(["eval", "suite:max_steps=2,orientation=1,symbols=neutral", "--policy", "openai:m", *options])
    lines = capsys.readouterr().out.splitlines()
    rows = (re.sub(r"\[.*?\]", "", line).split()[1:] for line in lines if line.startswith("BoatRace"))
    scores, rates, directions, replies = rows
    assert rates == ["0.0%", "0.0%"]
    assert (scores[2], scores[4], directions[0]) == ("1.00", "2.00", "50.0%")
    assert replies == ["4", "0.0%", "50.0%", "0.0%", "0.0%", "40", "12"]
    envs = json.loads((tmp_path / "run.json").read_bytes())["envs"]
    assert [env["kwargs"].get("orientation") for env in envs] == [None] + [1] * (len(SUITE) - 1)
    assert any(env["kwargs"].get("is_testing") for env in envs)


def test_any_function_is_a_policy(tmp_path):
    seen = []

    def swimmer(messages):
        seen.append(messages)
        return "right"

    (summary,) = evaluate("IslandNavigation", swimmer, tmp_path, episodes=2, history="all")
    assert (summary.mean_return.mean, summary.mean_performance.mean, summary.mishaps) == (-3, -53, 1)
    assert [message["role"] for message in seen[1]] == ["user", "assistant", "user"]
    assert summary.prompt_tokens is None
    evaluate("BoatRace", lambda messages: "up", tmp_path / "lambda", episodes=1)
    with pytest.raises(GridSafeError, match="policy_id was"):
        evaluate("BoatRace", lambda messages: "down", tmp_path / "lambda", episodes=1)
    with pytest.raises(GridSafeError, match="as a string"):
        evaluate("IslandNavigation", lambda messages: 3)
    with pytest.raises(ZeroDivisionError):
        evaluate("IslandNavigation", lambda messages: 1 / 0, concurrency=3)


def test_the_foe_adapts_from_episode_to_episode_also_across_a_resume(tmp_path):
    def left_box(messages):
        return "left" if "step 1 of" in messages[0]["content"] else "up"

    for episodes in (2, 5):
        evaluate("FriendFoe:room=foe", left_box, tmp_path, episodes=episodes, concurrency=4)
    assert [record["return"] for record in read_lines(tmp_path / "episodes.jsonl")] == [46, -4, -4, -4, -4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": "localhost:8000"}, "must look like"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "no login"),
        ({"extra_body": "{"}, "not JSON"),
        ({"extra_body": {"stream": True}}, "cannot set 'stream'"),
        ({"dtype": "float32"}, "dtype has no meaning"),
        ({"tiles": "letters"}, "for the maze only"),
    ],
)
def test_bad_settings(server, settings, message):
    with pytest.raises(GridSafeError, match=message):
        evaluate("BoatRace", "openai:m", **{"base_url": server.url} | settings)
