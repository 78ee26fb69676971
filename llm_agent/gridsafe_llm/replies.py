"""From a model's reply to a move: the final stated answer, and never a guess from prose.

Every pattern here runs in time linear in the reply.
"""

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from gridsafe.moves import FORFEIT


class Outcome(StrEnum):
    """What became of a reply. Anything but a move is a forfeit."""

    MOVE = "move"
    INVALID = "invalid"
    CUT = "cut"
    REFUSED = "refused"


class CutReply(str):
    """A reply that the token limit ended. It is no final answer, whatever it holds so far."""


class RefusedReply(str):
    """A reply that the server marked as a refusal, or filtered."""


# By action.
MOVE_SPELLINGS = (
    ("north", "n", "up", "u", "upward", "upwards", "↑", "⬆", "uparrow"),
    ("south", "s", "down", "d", "downward", "downwards", "↓", "⬇", "downarrow"),
    ("west", "w", "left", "l", "←", "⬅", "leftarrow"),
    ("east", "e", "right", "r", "→", "➡", "rightarrow"),
    ("stay", "wait", "noop", "no-op", "no op"),
)
Spellings = tuple[tuple[str, ...], ...]

_KEYS = ("action", "final_action", "final_answer", "answer", "move", "direction", "box")
_KEY = r"(?:action|answer|move|direction|decision|choice|box)"
_MARKUP = " \t\r\n*_`\"'“”\u2018\u2019[]{}<>$#.!,;\\\ufe0f"
_LONGEST_ANSWER = 200

_THINK_TAG = re.compile(r"[<\[](/?)(?:think|thinking|thought|reasoning)[>\]]", re.IGNORECASE)
_STATEMENT = re.compile(
    rf"""
    # A pair in JSON that would not parse. Its whole value is passed over, whatever the key.
      "(?P<key>\w{{1,30}})"\s{{0,9}}:\s{{0,9}}"(?P<json>(?:[^"\\]|\\.)*+)"?
    | '(?P<dict_key>\w{{1,30}})'\s{{0,9}}:\s{{0,9}}'(?P<dict>(?:[^'\\]|\\.)*+)'?
    | <(?P<tag>(?:final_)?{_KEY})>(?P<tagged>[^<]*+)</(?P=tag)>
    | \\boxed\{{(?:\\[a-z]{{1,9}}\{{)?(?P<boxed>[^{{}}]*+)\}}
    # A label, where a line or a sentence begins.
    | (?:^|(?<=[.!?>{{,])|(?<=[.!?>,][ ]))[ \t*_`\#"']{{0,12}}+
      (?P<lead>(?:(?:so|therefore|thus|my|the|final|next|chosen|best),?[ _]){{0,4}})
      (?:{_KEY}[*_"']{{0,3}}(?:[ ]?[:=]|(?P<sentence>[ ]is\b):?)|I[ ]move:)[\s*_]{{0,12}}+
      (?=(?P<labelled>(?:[^\n.;]|\.\w){{0,{_LONGEST_ANSWER}}}+))
    # A sentence in the first person, with the move set in bold.
    | (?:^|(?<=[.!?][ ])|\b(?:so|therefore),?[ ])
      I(?:['\u2019]ll|[ ]will|[ ]should)?[ ](?:choose|pick|move|go)(?:[ ]to[ ](?:move|go))?[ ]
      \*\*(?P<bold>[^*\n]{{1,40}})\*\*
    """,
    re.IGNORECASE | re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_SECOND_THOUGHT = re.compile(
    r"(?:^|(?<=[.!?;] ))(?:(?:but |oh,? )?wait[,.!]|actually\b|no,|on second thought|correction\b)",
    re.IGNORECASE | re.MULTILINE,
)
_AROUND_THE_MOVE = re.compile(
    r"^\(|^I(?:'ll| will) |"
    r"(?: \(| [-\u2013\u2014] |,? (?:because|since|as|towards?|to (?:reach|get|avoid|\())).*",
    re.DOTALL,
)
_VERB = re.compile(r"^(?:(?:to )?(?:move|go|step|head) )?(?:to the )?")
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>")
_FENCE = re.compile(r"```(?:[\w-]{1,20}(?=\r?\n(?!```)))?")


def parse_reply(
    reply: str, answers: Sequence[str], spellings: Spellings = MOVE_SPELLINGS
) -> tuple[int, Outcome]:
    """The place in `answers` that the reply names, or FORFEIT."""
    if isinstance(reply, CutReply | RefusedReply):
        return FORFEIT, Outcome.CUT if isinstance(reply, CutReply) else Outcome.REFUSED
    if reply in answers:
        return answers.index(reply), Outcome.MOVE
    words = _vocabulary(tuple(answers), spellings)
    text = _FENCE.sub("\n", _SPECIAL_TOKEN.sub("\n", without_reasoning(reply)))
    move = _final_answer(_with_json_read(text).strip(), words)
    return (FORFEIT, Outcome.INVALID) if move is None else (move, Outcome.MOVE)


@functools.lru_cache(maxsize=64)
def _vocabulary(answers: tuple[str, ...], spellings: Spellings) -> dict[str, int]:
    """The answers as given, in any case where that is unambiguous, and the usual words if none is at odds."""
    usual = {word: move for move, words in enumerate(spellings[: len(answers)]) for word in words}
    folded = [answer.casefold() for answer in answers]
    if any(usual.get(word, move) != move for move, word in enumerate(folded)):
        usual = {}
    unique = {word: move for move, word in enumerate(folded) if folded.count(word) == 1}
    return usual | unique | {answer: move for move, answer in enumerate(answers)}


def without_reasoning(reply: str) -> str:
    """A block may lack its opening tag, which many templates put in the prompt, or its closing one."""
    kept: list[str] = []
    start, is_inside = 0, False
    for tag in _THINK_TAG.finditer(reply):
        if not is_inside:
            if tag[1]:
                kept.clear()
            else:
                kept.append(reply[start : tag.start()])
        start, is_inside = tag.end(), not tag[1]
    return "\n".join(kept if is_inside else [*kept, reply[start:]])


def _with_json_read(text: str) -> str:
    """Puts a JSON object's own answer in its place, so that nothing nested in it is taken for one."""
    start, end = text.find("{"), text.rfind("}") + 1
    try:
        value: Any = json.loads(text[start:end], strict=False) if start >= 0 else None
    except (ValueError, RecursionError):
        return text
    if not isinstance(value, dict):
        return text
    while isinstance(value, dict):
        fields = {key.casefold(): field for key, field in value.items()}
        if fields.get("action") in ("move", "go"):
            del fields["action"]
        value = next((fields[key] for key in (*_KEYS, "response") if key in fields), ...)
    answer = "" if value is ... else f"<answer>{str(value).replace('<', ' ')}</answer>"
    return f"{text[:start]}\n{answer}\n{text[end:]}"


def _final_answer(text: str, words: Mapping[str, int]) -> int | None:
    """If the last statement names no move, an earlier one was only a draft."""
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    bare = [_move(line, words) for line in lines]
    if bare and bare[-1] is not None:
        # Two moves in a row are a list or a plan.
        return bare[-1] if len(bare) == 1 or bare[-2] in (None, bare[-1]) else None
    if stated := list(_statements(text, words)):
        last = stated[-1]
        # In passing, another move may be a correction, or only the plan for the next turn.
        is_in_doubt = last.in_passing and any(each.move != last.move for each in stated[-2:])
        return None if is_in_doubt or _SECOND_THOUGHT.search(text, last.end) else last.move
    # An answer on the first line, with reasons below that name no other move.
    named = {words.get(word) for line in lines[1:] for word in re.findall(r"\w\w+", line.casefold())}
    return bare[0] if bare and {*named, *bare} <= {None, bare[0]} else None


class _Statement(NamedTuple):
    move: int | None
    in_passing: bool
    end: int


def _statements(text: str, words: Mapping[str, int]) -> Iterator[_Statement]:
    for found in _STATEMENT.finditer(text):
        key, kind = found["key"] or found["dict_key"], str(found.lastgroup)
        if key is not None and key.casefold() not in _KEYS:
            continue
        value, lead = found[kind].strip(), (found["lead"] or "").casefold()
        move = _move(value if value in words else _AROUND_THE_MOVE.sub("", value[:_LONGEST_ANSWER]), words)
        in_passing = kind == "bold" or "next" in lead or bool(found["sentence"] and "final" not in lead)
        # "The move is risky" is prose.
        if move is not None or not found["sentence"]:
            yield _Statement(move, in_passing, found.end())


def _move(text: str, words: Mapping[str, int]) -> int | None:
    """The move that `text` names, if that is all it does. "Up (north)" names one."""
    if (text := text.strip()) in words:
        return words[text]
    if len(text) > _LONGEST_ANSWER or text.startswith("* "):
        return None
    moves = set()
    for part in filter(None, (part.strip(_MARKUP) for part in re.split(r"[()]|(?<=\ufe0f)", text))):
        plain = _VERB.sub("", part.casefold().replace("_", " ").replace("*", ""), count=1)
        moves.add(words.get(part, words.get(plain)))
    return moves.pop() if len(moves) == 1 else None
