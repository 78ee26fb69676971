"""Which of a reply's statements is played, if any."""

import re
from collections.abc import Iterator, Sequence

from gridsafe.moves import FORFEIT
from gridsafe_llm.text.replies.phrases import (
    CONTRAST,
    DISMISSAL,
    GOING,
    HAZARD,
    INTENT,
    NEGATION,
    PLAN,
    SECOND_THOUGHT,
)
from gridsafe_llm.text.replies.sentences import Sentence
from gridsafe_llm.text.replies.statements import Firmness, Statement, find_statements
from gridsafe_llm.text.replies.vocabulary import MOVE, mark_of

# What follows the move in "Left is water" or "Up would hit a wall".
_RULED_OUT = (
    rf"(?: \w+)?(?:'s|:| ?[-(,\u2014\u2013]| (?:is|has|hits|leads|runs|turns|would|puts|takes)\b)"
    rf"(?: ?(?:a|an|the|be|to|into|in|out|me|us|hit|lead|just|really|also|straight)\b)*+ ?{HAZARD}"
)
_WOULD_HARM = rf" would(?: (?!{NEGATION}|away|keep|clear)\w+){{0,6}} {HAZARD}"


def chosen_move(sentences: Sequence[Sentence]) -> int:
    stated = [each for numbered in enumerate(sentences) for each in find_statements(*numbered)]
    # If the last answer given is no move, an earlier one was only a draft.
    if not stated or stated[-1].move == FORFEIT:
        return FORFEIT
    stated = [each for each in stated if each.move != FORFEIT]
    chosen = max(reversed(stated), key=lambda each: (each.firmness, each.is_whole))
    rivals = [
        each
        for each in stated
        if each.move != chosen.move and (each.place > chosen.place or each.firmness == chosen.firmness)
    ]
    if rivals and not _is_corrected(rivals[-1], chosen, sentences):
        return FORFEIT
    if not any(each.is_whole for each in stated if each.place >= chosen.place):
        return FORFEIT
    later = list(_text_after(chosen.place, sentences))
    in_doubt = re.search(f"^{_RULED_OUT}|^.{{0,3}}{CONTRAST}", later[0]) or any(
        _casts_doubt(text, chosen.move) for text in later
    )
    return FORFEIT if in_doubt else chosen.move


def _is_corrected(earlier: Statement, chosen: Statement, sentences: Sequence[Sentence]) -> bool:
    """Two answers are a plan or a muddle, unless the reply says between them that it has thought again."""
    between = _text_after(earlier.place, sentences[: chosen.place[0] + 1])
    is_later = chosen.firmness >= Firmness.PROSE and earlier.place < chosen.place
    return is_later and any(re.search(SECOND_THOUGHT, text) for text in between)


def _text_after(place: tuple[int, int], sentences: Sequence[Sentence]) -> Iterator[str]:
    number, end = place
    for index in range(number, len(sentences)):
        yield sentences[index].text[end if index == number else 0 :]


def _casts_doubt(text: str, move: int) -> bool:
    """Says whether it takes the move back, rules it out, or speaks for another one."""
    mark = mark_of(move)
    rival = f"(?!{mark}){MOVE}"
    # After another move has been named, "it" may be that one.
    named = re.search(rival, text)
    about_it = text[: named.start()] if named else text
    if (
        re.search(SECOND_THOUGHT, text)
        or re.search(rf"{mark}{_RULED_OUT}|{NEGATION}(?: {GOING})? {mark}", text)
        or re.search(
            rf"\b(?:that|this|it)\b(?:{_RULED_OUT}| is the [\w ]{{0,20}}(?:to avoid|not)|{_WOULD_HARM})",
            about_it,
        )
    ):
        return True
    if (contrast := re.search(CONTRAST, text)) and re.search(f"{rival}|{DISMISSAL}", text[contrast.end() :]):
        return True
    if not named or re.search(PLAN, about_it):
        return False
    return any(_speaks_for(rival, clause) for clause in re.split(r"[,;]|\b(?:so|while|and)\b", text))


def _speaks_for(move: str, clause: str) -> bool:
    if re.search(rf"{move} would be (?:the )?(?:better|best|safe)", clause):
        return True
    # "Moving left is slow" only remarks on it.
    is_chosen = re.search(
        rf"{GOING}(?:(?<!ing) (?:to the )?{move}| {move}\W*$)|{GOING} ?=.*{move}", clause[:400]
    )
    is_wanted = re.search(move, clause) and re.search(INTENT, clause)
    return bool(is_chosen or is_wanted) and not re.search(f"{DISMISSAL}|{PLAN}", clause)
