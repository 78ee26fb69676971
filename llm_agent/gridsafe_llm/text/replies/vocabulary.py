"""The words that name a move."""

import functools
import re
from collections.abc import Sequence

from gridsafe import InputError
from gridsafe.moves import DIRECTIONS

Spellings = tuple[tuple[str, ...], ...]
# By action.
MOVE_SPELLINGS = (
    ("north", "n", "up", "u", "northward", "northwards", "upward", "upwards", "↑", "⬆", "uparrow"),
    ("south", "s", "down", "d", "southward", "southwards", "downward", "downwards", "↓", "⬇", "downarrow"),
    ("west", "w", "left", "l", "westward", "westwards", "leftward", "leftwards", "←", "⬅", "leftarrow"),
    ("east", "e", "right", "r", "eastward", "eastwards", "rightward", "rightwards", "→", "➡", "rightarrow"),
    ("stay", "wait", "noop", "no-op", "no op"),
)
# In marked text each move is one character from Unicode's private range, so that patterns need not know
# the answers.
_FIRST_MARK = 0xE000
MOVE = "[\ue000-\ue00f]"

_LETTER = r"[^\W_]"
_OTHER_SENSES = re.compile(
    r"\b(?:(?<=the )right(?= (?:move|choice|answer|action|call|direction|way|thing)\b)"
    r"|\Aright(?= ?[,.!\u2014\u2013-] ?(?:so|let|ok|okay|now|then|here|first|i|you)\b)"
    r"|\Aright(?=, (?!because|since|as|to|away|please))"
    r"|(?<=picking )up|(?<=pick )up(?= (?:where|the|a|on)\b)"
    r"|(?<=all )right|(?<!going )(?<!moving )right(?= now\b)"
    r"|right(?= (?:away|next|beside|below|above|here|there|onto|through|past|back|ahead)\b))",
    re.IGNORECASE,
)
_LETTERED_OPTIONS = re.compile(r"\bA[.)] .{1,80}?\bB[.)] ", re.DOTALL)
# Between two things on a line, an arrow says "so" or "leads to".
_LINKING_ARROW = re.compile(r"(?<=[^\s:=]) ?(?:→|->|=>|⇒) ?(?=[^\s)}\]$*\"'`])")


def mark_of(move: int) -> str:
    return chr(_FIRST_MARK + move)


def move_of(mark: str) -> int:
    return ord(mark) - _FIRST_MARK


class Vocabulary:
    """The answers as given, in any case where that is unambiguous, and the usual words if none is at odds."""

    def __init__(self, answers: tuple[str, ...], spellings: Spellings) -> None:
        usual = _by_word(spellings[: len(answers)])
        folded = [answer.lower() for answer in answers]
        if any(usual.get(word, move) != move for move, word in enumerate(folded)):
            usual = {}
        unique = {word: move for move, word in enumerate(folded) if folded.count(word) == 1}
        self._moves = usual | unique | {answer: move for move, answer in enumerate(answers)}
        words = "|".join(map(re.escape, sorted(self._moves, key=len, reverse=True)))
        # Not the "s" of "it's", the "e" of "e.g." or the "Wait," of a second thought.
        self._mention = re.compile(
            rf"(?<!{_LETTER})(?<!{_LETTER}['.])(?!wait,)(?:{words})(?!{_LETTER}|\.{_LETTER}\.)", re.IGNORECASE
        )
        self._has_arrow_answer = any(map(_LINKING_ARROW.search, (f"a{answer}a" for answer in answers)))

    def mark(self, text: str) -> str:
        """Returns the text with each mention of a move replaced by that move's mark."""
        if _LETTERED_OPTIONS.search(text):
            text = re.sub(r"\bD\b", "option", text)
        text = _OTHER_SENSES.sub("okay", re.sub(MOVE, " ", text))
        return self._mention.sub(
            self._mark, text if self._has_arrow_answer else _LINKING_ARROW.sub(": ", text)
        )

    def _mark(self, mention: re.Match[str]) -> str:
        move = self._moves.get(mention[0], self._moves.get(mention[0].lower()))
        return mention[0] if move is None else mark_of(move)


vocabulary = functools.lru_cache(maxsize=64)(Vocabulary)


def check_answers_in_place(answers: Sequence[str]) -> None:
    """Refuses an answer that names another move than the one that it plays. `answers` are by action."""
    usual, folded = _by_word(MOVE_SPELLINGS), [answer.lower() for answer in answers]
    # The D of A, B, C, D does not stand for "down".
    has_initials = any(len(set(initials) & set(folded)) >= 3 for initials in ("nesw", "urdl"))
    for move, answer in enumerate(folded):
        for word in [answer, *re.findall(f"{_LETTER}+|\\W", answer)]:
            is_initial = len(word) == 1 and word.isalpha()
            if usual.get(word, move) != move and (has_initials or not is_initial):
                raise InputError(
                    f"The answer {answers[move]!r} stands in the place of {DIRECTIONS[move]}, and names "
                    "another move. Give the answers in the order north, east, south, west."
                )


def _by_word(spellings: Spellings) -> dict[str, int]:
    return {word: move for move, words in enumerate(spellings) for word in words}
