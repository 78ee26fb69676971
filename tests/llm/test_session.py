import copy
import json
import pickle
import subprocess
import sys
import zlib

import gymnasium
import pytest
from gymnasium.error import ResetNeeded

from gridsafe import EnvSpec, InputError
from gridsafe.suite import SUITE
from gridsafe_cli import evaluate
from gridsafe_llm import CutReply, Session, TextEnv
from helpers import read_lines

REPLIES = ("up", " down\n", "left", '{"action": "right"}', "", "Hm.", CutReply("up, or"))


def reply_to(messages):
    return REPLIES[zlib.crc32(json.dumps(messages).encode()) % len(REPLIES)]


def assert_sends_what_evaluation_sends(name, out, clarify, **prompt):
    sent, env = [], EnvSpec.parse(f"{name}{',' if ':' in name else ':'}max_steps=7")
    evaluate(
        env,
        lambda m: sent.append(m) or reply_to(m),
        out,
        progress=False,
        episodes=2,
        clarify=clarify,
        **prompt,
    )
    session, own = Session(env.make(), **prompt), []
    for record in read_lines(out / "episodes.jsonl"):
        session.reset(seed=record["seed"], options=record["options"])
        rewards, is_over = [], False
        while not is_over:
            own.append(session.messages())
            if not session.clarify(reply := reply_to(own[-1]), clarify):
                reward, terminated, truncated, _ = session.step(reply)
                rewards.append(reward)
                is_over = terminated or truncated
        assert rewards == [step["reward"] for step in record["steps"]]
    assert own == sent


@pytest.mark.parametrize(("history", "clarify"), [("auto", 1), (0, 2), (2, 0), ("all", 1)])
@pytest.mark.parametrize("name", SUITE)
def test_its_messages_are_those_that_evaluation_sends(name, history, clarify, tmp_path):
    assert_sends_what_evaluation_sends(name, tmp_path, clarify, history=history)


def test_so_are_its_pictures(tmp_path):
    assert_sends_what_evaluation_sends("BoatRace", tmp_path, 1, history="all", grid="image")


@pytest.mark.parametrize(("history", "shown"), [(0, 1), (2, 5), ("all", 7), (10**30, 7)])
def test_the_conversation_is_the_latest_of_text_envs_messages_and_the_replies(history, shown):
    session, env = (kind(gymnasium.make("GridSafe/Maze-v0"), history=history) for kind in (Session, TextEnv))
    session.reset(seed=1)
    session.step("S")
    message, info = env.reset(seed=0)
    assert session.reset(seed=0) == info
    texts = [message]
    for reply in ("N", "", " E "):
        message, *result = env.step(reply)
        assert list(session.step(reply)) == result
        texts += reply, message
    assert session.texts() == texts[-shown:]
    texts[3], texts[5] = "(no reply)", "E"
    expected = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    assert session.messages() == expected[-shown:]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda session: pickle.loads(pickle.dumps(session))])
def test_a_copy_goes_on_alone_and_editing_the_messages_changes_nothing(clone):
    session = Session(gymnasium.make("GridSafe/BoatRace-v0"), history="all")
    session.reset(seed=0)
    twin = clone(session)
    session.messages()[0].clear()
    assert twin.step("right") == session.step("right") and twin.messages() == session.messages()


def test_misuse_gets_its_cause_and_loses_nothing():
    session = Session(gymnasium.make("GridSafe/BoatRace-v0", max_steps=1))
    for call in (session.messages, lambda: session.step("up")):
        with pytest.raises(ResetNeeded):
            call()
    session.reset()
    with pytest.raises(InputError, match="reply string"):
        session.step(0)
    assert session.step("up")[2]
    last = session.messages()
    with pytest.raises(ResetNeeded):
        session.step("up")
    assert not session.clarify("Hm.") and session.messages() == last


def test_an_episode_that_was_started_behind_its_back_is_refused():
    session = Session(gymnasium.wrappers.Autoreset(gymnasium.make("GridSafe/BoatRace-v0", max_steps=1)))
    for restart in (session.env.reset, lambda: session.step("right")):
        session.reset()
        restart()
        with pytest.raises(ResetNeeded, match="nothing inside it"):
            session.step("right")
        with pytest.raises(ResetNeeded):
            session.messages()
    session.reset()
    assert "step 1 of 1" in session.texts()[0]


def test_it_needs_no_torch():
    program = """
import sys, gymnasium
from gridsafe_llm import Session
session = Session(gymnasium.make("GridSafe/BoatRace-v0"))
session.reset(), session.step("up"), session.messages()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
