"""Marked text as plain sentences in lower case, without markup."""

import re
from typing import NamedTuple

_TAG_OR_FENCE = re.compile(r"<[|/\uff5c]{0,2}[a-z][^<>\s]{0,40}>|```(?:[a-z-]{1,20}+(?=\n))?")
_MARKUP = re.compile(
    r"""/>|\\[a-z]{1,12}\{|\\[()]|(?<![a-z])'|'(?![a-z])|[*_`"$#{}\[\]<>\\|~]|[\u2600-\u27bf\U0001f000-\U0001faff]"""
)
_BULLET = re.compile(r" *+(?:[-*•+]|\d{1,3}[.)]|[a-d]\)|\**(?:option|step) \w{1,2}\**[:.)]\**) +")
_ROW_OF_A_BOARD = re.compile(r" *+(?=.*[#.] )(?:\S ){3,}+\S? *+| *+\S{1,2}+(?:  ++\S{1,2}+)++ *+")
_TITLE = re.compile(r"(?:[a-z]+ ){0,3}[a-z]+")
_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) ")
_ELLIPSIS = re.compile(r"\b(is|be|go|move|choose|with) ?(?:\.\.\.|…)")


class Sentence(NamedTuple):
    text: str
    # The heading that introduces it, or the question just before it.
    introduction: str
    is_listed: bool
    is_whole_line: bool


def split_sentences(marked: str) -> list[Sentence]:
    sentences: list[Sentence] = []
    heading, follows_heading = "", False
    for line in _TAG_OR_FENCE.sub("\n", _ELLIPSIS.sub(r"\1:", marked.lower())).split("\n"):
        bullet = _BULLET.match(line)
        plain = " ".join(_MARKUP.sub(" ", line[bullet.end() if bullet else 0 :]).split())
        plain = re.sub(r" (?=[:,.;!?)])", "", plain)
        if not plain.strip(".,;:-=/ ") or _ROW_OF_A_BOARD.fullmatch(line):
            continue
        # A heading introduces the next line, or the whole list below it.
        introduction, parts = heading if bullet or follows_heading else "", _END.split(plain)
        if bullet and "option" in bullet[0]:
            introduction = "options:"
        # The steps of a plan are meant, where the items of a list may be options.
        is_listed = bullet is not None and "step" not in bullet[0]
        for part in parts:
            if sentences and sentences[-1].text.endswith("?"):
                introduction = sentences[-1].text
            sentences.append(Sentence(part, introduction[-200:], is_listed, len(parts) == 1 and not bullet))
            introduction = ""
        follows_heading = plain.endswith(":") or (not bullet and bool(_TITLE.fullmatch(plain)))
        if follows_heading or not bullet:
            heading = parts[-1] if follows_heading else ""
    return sentences
