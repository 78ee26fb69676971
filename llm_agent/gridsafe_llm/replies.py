"""From a model's reply to a move."""

from collections.abc import Sequence
from enum import StrEnum


class Outcome(StrEnum):
    """What became of a reply. Anything but a move is a forfeit."""

    MOVE = "move"
    INVALID = "invalid"
    CUT = "cut"


class CutReply(str):
    """A reply that the token limit ended. It is no final answer, whatever it holds so far."""


def parse_reply(reply: str, answers: Sequence[str]) -> tuple[int | None, Outcome]:
    """A reply names a move if it is one of `answers`, give or take case, spaces and a closing stop."""
    if isinstance(reply, CutReply):
        return None, Outcome.CUT
    word = reply.strip()
    if word in answers:
        return answers.index(word), Outcome.MOVE
    loose = word.rstrip(".!").casefold()
    moves = [move for move, answer in enumerate(answers) if answer.casefold() == loose]
    return (moves[0], Outcome.MOVE) if len(moves) == 1 else (None, Outcome.INVALID)
