"""Finds where a sentence states a move outright.

All that stands before the move in its clause must be words of deciding. So a negation, a past tense or a
"could" needs no rule of its own: it is simply not among them.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from gridsafe.moves import FORFEIT
from gridsafe_llm.text.replies.fields import FIELD
from gridsafe_llm.text.replies.phrases import (
    ANSWER,
    FILLER,
    FOR_NOW,
    GOOD,
    HAZARD,
    IS,
    NOT_MINE,
    NOT_NOW,
    OPTION,
    QUALITY,
    REASON,
    SO,
    SUBJECT,
    VERB,
)
from gridsafe_llm.text.replies.sentences import Sentence
from gridsafe_llm.text.replies.vocabulary import MOVE, move_of

_DECIDING = rf"(?:(?:{SO}|{SUBJECT}|{VERB}|{FILLER})[ :(]{{1,3}}+)"
_LABEL = rf"""
    (?:(?:{SO}|here's|here\ is|i\ think|the|a)\ ){{0,3}}
    (?: (?:{QUALITY}\ ){{1,3}}(?:(?:safe|viable|possible|valid|open|good)\ )?(?:{ANSWER}|{OPTION})
        (?:\ (?:here|now|for|to|from|in|given|based|i|this|at)\b[\w' ]{{0,60}}?)??
      | (?:move\ )?{ANSWER}(?:\ (?:here|now|input|i\ (?:take|choose)|(?:for\ )?this\ turn))?
      | final | now | this\ turn | i\ move )
    (?: \ ?(?P<colon>[:=])|\ [-\u2013\u2014]|\ {IS}:? )\ ?
"""
# What follows the move in "North is the best choice".
_PRAISED = rf"""
    \ it\ is | (?:\ direction)?\ (?:{IS}|looks)(?:\ (?:clearly|probably|therefore|like|the|my|our))*+
    \ (?:{GOOD}(?:\ \w+)??(?:\ {ANSWER}|\ {OPTION})|{GOOD}|way\ to\ go|{ANSWER})
"""
_STATEMENT = re.compile(
    rf"""
    # Where a clause begins.
    (?:^|(?<=[,;:(\u2014])\ ?|(?<=\ [-\u2013])\ |{FIELD}\ ?|(?={SO}|{SUBJECT}|the\ {QUALITY}))
    (?P<label>{_LABEL})?
    (?: (?P<lead>\(?{_DECIDING}{{0,14}}+)(?P<move>{MOVE})
        # "Up (north)" names one move.
        (?:\ ?\(?(?P=move)\)|\ (?P=move)$)?(?P<praised>{_PRAISED})?
      # A label with a colon is an answer even if its value is no move, unless that is another label.
      | (?(colon)(?=[^ {FIELD}])(?!{_LABEL.replace("?P<colon>", "?:")})|(?!)) )
    """,
    re.VERBOSE,
)
_PAUSE = r"\)?(?:$|[,;.!]| ?[(\u2014\u2013]| - )"
_ENDS_WELL = re.compile(rf"(?: {FOR_NOW})*+(?:{_PAUSE}| {REASON}| and\b)")
_ENDS_BARE = re.compile(rf"{_PAUSE}| (?:because|since)\b")
# Characters that are read on each side of a statement.
_CONTEXT = 300


class Firmness(IntEnum):
    # An item of a list, which may be one of several options.
    LISTED = 0
    PROSE = 1
    # A field, a label, or a move on a line of its own.
    FORMAL = 2
    FINAL = 3


class Statement(NamedTuple):
    # FORFEIT for a label whose value is no move.
    move: int
    firmness: Firmness
    # False where it goes on in a way that is not understood. It can then contradict, but not decide.
    is_whole: bool
    # Its sentence's number, and where in that sentence it ends.
    place: tuple[int, int]


def find_statements(number: int, sentence: Sentence) -> Iterator[Statement]:
    text = sentence.text
    for found in _STATEMENT.finditer(text):
        before = text[max(0, found.start() - _CONTEXT) : found.start()]
        after, place = text[found.end() : found.end() + _CONTEXT], (number, found.end())
        is_mine = _is_for_now(found, before, sentence) and not text.endswith("?")
        if not found["move"]:
            if is_mine and re.search("action|answer|move|box", found["label"]):
                yield Statement(FORFEIT, Firmness.FORMAL, True, place)
        elif (firmness := _firmness(found, before, after, sentence)) is not None:
            if is_mine:
                yield Statement(move_of(found["move"]), firmness, _is_whole(found, after, sentence), place)
            elif found[0] == text:
                # The first of several lines that each hold a move.
                yield Statement(move_of(found["move"]), firmness, False, place)


def _is_for_now(found: re.Match[str], before: str, sentence: Sentence) -> bool:
    """Says whether it is free of any condition, and is no later step, example or quotation."""
    if re.match(SO, found[0].lstrip()) and not re.match(r"if\b", before):
        return not re.search(NOT_NOW, found[0])
    introduction = sentence.introduction
    if introduction.endswith("?"):
        if not found["label"] and not found["lead"]:
            return bool(re.search(r"\b(?:move|go)\b", introduction))
        introduction = ""
    context = re.split(SO, f"{introduction} {before}")[-1]
    if re.search(NOT_NOW, f"{context}{found[0]}") or re.search(r"\bor $", context):
        return False
    is_after_a_pause = re.search(r"[,;\u2014\u2013-] ?$|^[^:]*:\s+$", context)
    if is_after_a_pause and re.search(rf"{SUBJECT}|{QUALITY}", found[0]):
        # "North is blocked, I'll go south" has a clause of its own.
        return not re.search(r"\b(?:example|say|says|said)\b", context)
    return not re.search(NOT_MINE, re.split(r"[,;] (?=.)", context)[-1])


def _firmness(found: re.Match[str], before: str, after: str, sentence: Sentence) -> Firmness | None:
    """Returns how firmly the move is stated, or None where it is only mentioned."""
    label, lead = found["label"] or "", found["lead"]
    in_prose = Firmness.LISTED if sentence.is_listed else Firmness.PROSE
    is_final = re.search("final (?:answer|decision|choice)", f"{sentence.introduction} {before} {label}")
    if label:
        is_formal = found["colon"] and (not re.search("next|final move", label) or FIELD in found[0])
        return Firmness.FINAL if is_final else Firmness.FORMAL if is_formal else Firmness.PROSE
    if found["praised"]:
        return in_prose
    if re.search(VERB, lead):
        return None if _is_remark(lead, after) else in_prose
    if re.fullmatch(rf"{SO}[ :]+", lead) or (not lead and re.fullmatch(rf"(?:.* )?{SO}, ?", before)):
        return in_prose if _ENDS_BARE.match(after) else None
    if before or lead.strip("("):
        return None
    if not after.strip(").!"):
        is_formal = sentence.is_whole_line and not sentence.is_listed
        return (Firmness.FINAL if is_final else Firmness.FORMAL) if is_formal else in_prose
    return Firmness.LISTED if _ENDS_BARE.match(after) else None


def _is_remark(lead: str, after: str) -> bool:
    """Says whether this is a remark in which nobody chooses, such as "Moving up is slow"."""
    if re.search(SUBJECT, lead) or re.match(rf",? {REASON}", after):
        return False
    is_subject = re.search(r"ing\b", lead) and not _ENDS_WELL.match(after)
    return bool(is_subject or re.match(rf":|.{{0,20}}{HAZARD}", after))


def _is_whole(found: re.Match[str], after: str, sentence: Sentence) -> bool:
    is_bare = not (found["label"] or found["praised"] or found["lead"].strip("("))
    if is_bare and sentence.is_listed and not re.search(ANSWER, sentence.introduction):
        return False
    # Up to its reason, it must name no condition, and no other move but to rule that out.
    choice = re.split(REASON, after, maxsplit=1)[0]
    others = re.findall(rf"(?<!not )(?<!than )(?<!of ){MOVE}(?! (?:is|are|has|leads|would)\b)", choice)
    return (
        bool(_ENDS_WELL.match(after))
        and set(others) <= {found["move"]}
        and not re.search(rf"{NOT_NOW}|\bor\b", re.sub(r"then\W*$", "", choice))
        and not re.search(r"\b(?:next turn|next time|later|from there)\b", after[:40])
    )
