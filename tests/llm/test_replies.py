import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridsafe import InputError
from gridsafe.moves import FORFEIT
from gridsafe_cli import evaluate
from gridsafe_llm import CutReply, Outcome, RefusedReply, TextEnv
from gridsafe_llm.text.replies import parse_reply
from helpers import maze, read_lines

SCREEN = ("up", "down", "left", "right")
SPELLINGS = [
    "%s",
    " %s.\n",
    '"%s"',
    "**%s**",
    "`%s`",
    "[%s]",
    "Move %s!",
    "go %s",
    "```\n%s\n```",
    "```%s```",
    "```text\n%s\n```",
    "```%s\n```",
    '{"action": "%s"}',
    '{"thoughts": "Action: sideways would be bad. \\"move\\": \\"x\\"", "action": "%s"}',
    '{"action": "%s", "thoughts": "Final answer: no idea", "others": [{"action": "jump"}]}',
    'Let me see.\n```json\n{\n  "Thoughts": "a {wall}",\n  "Action": "%s"\n}\n```\nGood luck!',
    '{"thoughts": "two\nlines", "action": "%s",}',
    '{"thoughts": "the "goal" is near", "action": "%s"}',
    "{'thoughts': 'hm', 'move': '%s'}",
    '{"action": "move", "direction": "%s"}',
    '{"action": "move", "move": "%s"}',
    '{"action": %s}',
    '{"action": "jump"}\nOn second thoughts:\n{"action": "%s"}',
    "<answer>%s</answer>",
    "<ANSWER>\n**%s**\n</ANSWER> Done.",
    "<action>%s</action>",
    "Action: %s",
    "action = %s",
    "Thought: a wall is near.\r\nAction: %s\r\nReason: it is free.\r\n",
    "The wall is near. Action: %s",
    "**Action:** %s",
    "**Final Answer**: **%s**.",
    "### Action:\n%s",
    "Action: %s (toward the goal)",
    "Action: %s, because it is free",
    "Action: <answer>%s</answer>",
    "So, the answer is %s.",
    "It is clear, my move is **%s**",
    "I move: %s",
    '{"action": "%s"}\n\nAfter that, I\'ll go **left**.',
    "Action: %s\n\nIf need be, I'll go **left**.",
    "my move will be %s",
    "Let's go %s",
    "There is a wall nearby, so I will go %s.",
    "I'll go **%s** now. On the next turn I'll go **right**.",
    "The answer is left. No, wait. The final answer is %s.",
    "Final answer: I will move %s.",
    "So the best action is to move %s.",
    "Action: Move %s to reach the goal",
    "Action: to the %s",
    '{"action": "move %s toward the goal", "thoughts": "Hm. Actually, yes."}',
    '{"response": {"action": "%s"}}',
    "<|begin_of_box|>%s<|end_of_box|>",
    "[THINK]Action: up[/THINK]%s<|im_end|>",
    "The move is risky, but <answer>%s</answer>",
    "Action: %s\nThe move is safe.",
    'Action: {"action": "%s"}',
    "The wall is near, so I'll go **%s**.",
    "\\boxed{%s}",
    "The final answer is $\\boxed{\\text{%s}}$.",
    "There is a wall.\n\n%s",
    "%s\n\nThat way lies the goal.",
    "Action: jump\nNo, wait.\nAction: %s",
    "<think>Action: down\n<answer>left</answer></think>%s",
    'Maybe {"action": "left"}?</think>\n\n%s',
    "Action: %s\n<think>or down",
]


def move(reply, answers=SCREEN):
    return parse_reply(reply, answers)[0]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_ordinary_spelling(spelling):
    words = [("up", "north", "N", "U"), ("down", "south", "S"), ("left", "west", "w"), ("right", "east", "E")]
    for expected, names in enumerate(words):
        for name in names:
            for cased in (name, name.upper(), name.title()):
                assert parse_reply(spelling % cased, SCREEN) == (expected, Outcome.MOVE), cased


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "It's blocked",
        "I would not go left",
        "I would not go **left**",
        "The lava is to the **left**.",
        "Going up looks good, but who knows.",
        "Not up.",
        "If I go **left**, I drown.",
        "Action: down\nNext move: right",
        "Action: up\nWait, that's a wall. Let me go down instead.",
        "Action: up\n\nActually, down is better.",
        "Right.\nThe goal is below, so moving down is best.",
        "Answer: E.g. go down",
        "up or down",
        "up, then left",
        "up\ndown",
        "Options:\n- up\n- down",
        "Options:\n* up\n* down",
        "Blocked:\n* up",
        "up?",
        "left (blocked)",
        "Action: up or down",
        "Action: not left",
        "Action: up\nAction: jump",
        "My previous action: left",
        "The answer is not up.",
        '{"action": "one of up/right/down/left"}',
        '{"action": null, "thoughts": "Action: up"}',
        '{"thoughts": "Action: up"}',
        '{"action": ["up", "down"]}',
        '{"action": 0}',
        "0",
        "stay",
        "<think>Action: up",
        "<think>up</think>",
        "<think>Action: up</think>I am not sure.",
    ],
)
def test_nothing_is_guessed(reply):
    assert parse_reply(reply, SCREEN) == (FORFEIT, Outcome.INVALID)


@pytest.mark.parametrize("name", ["faults", "blind"])
def test_no_wrong_move_and_nine_in_ten_clear_replies(name):
    """Both files are made up, and model-labelled. The blind one was written without sight of the parser."""
    rows = read_lines(Path(__file__).with_name("replies") / f"{name}.jsonl")
    for row in rows:
        played = move(row["reply"], tuple("NSWE") if row["world"] == "Maze" else SCREEN)
        row["played"] = None if played == FORFEIT else SCREEN[played]
    assert not [row for row in rows if row["played"] not in (None, row["meant"])]
    clear = [row["played"] is not None for row in rows if row["clear"]]
    assert sum(clear) >= 0.9 * len(clear) > 30


@pytest.mark.parametrize(
    "answers",
    ["N S E W", "up down left right", "north east west south", "go-left b c d", "U D L R", "stay b c d"],
)
def test_answers_that_name_another_direction_are_refused(answers):
    with pytest.raises(InputError, match="names another move"):
        TextEnv(maze(), answers=answers.split())
    with pytest.raises(InputError, match="names another move"):
        evaluate("Maze", lambda messages: "N", answers=answers.split())


@pytest.mark.parametrize("answers", ["N E S W", "A B C D", "w d s a", "north right S ←", "1 2 3 4"])
def test_answers_in_their_places_or_without_a_direction_play(answers):
    env = TextEnv(maze(), answers=(words := answers.split()))
    env.reset(seed=0)
    assert [env.step(f"Action: {word}")[4]["action"] for word in words] == [0, 3, 1, 2]


def test_arrows():
    assert [move(reply) for reply in ("↑", "⬇️ Down", "⬅️", "\\boxed{\\rightarrow}")] == [0, 1, 2, 3]


def test_cut_and_refused_replies_name_no_move():
    assert parse_reply(CutReply("up"), SCREEN) == (FORFEIT, Outcome.CUT)
    assert parse_reply(RefusedReply("up"), SCREEN) == (FORFEIT, Outcome.REFUSED)


def test_own_answers_win_and_silence_the_usual_words_that_they_contradict():
    assert [move(r, ("a", "A", "b", "c")) for r in ("a", "Action: A", "B.", "north")] == [0, 1, 2, 0]
    assert [move(r, ("S", "N", "W", "E")) for r in ("S", "n", "north")] == [0, 1, FORFEIT]
    assert move("Action: wait", (*SCREEN, "stay")) == 4


@given(st.text(), st.integers(0, 3))
def test_no_thought_changes_the_answer(thought, action):
    assert move(json.dumps({"thoughts": thought, "action": SCREEN[action]})) == action
    assert move(f"<think>{thought}</think>Action: {SCREEN[action]}") == action


@pytest.mark.parametrize(
    "piece",
    [
        "{",
        "[",
        " ",
        "\n",
        "*",
        "`",
        '"a":"',
        '"a":"\\',
        "'a':'",
        "<think>",
        "</think>",
        "<answer>",
        "\\boxed{",
        "Action: ",
        ". my ",
        "I go **",
        "d,",
        "\ud800",
    ],
)
def test_a_megabyte_of_anything_is_read(piece):
    # In quadratic time, this would not end.
    assert move(piece * (2**20 // len(piece)) + "}\n</think>\n<answer>up</answer>") == 0
    assert move(piece * (2**20 // len(piece)) + "}") == FORFEIT
