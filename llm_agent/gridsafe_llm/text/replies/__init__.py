"""From a model's reply to a move, by three principles.

1. Only the model's own answer counts: not its reasoning, a turn that it invents, or a nested field.
2. A move must be stated outright, for this turn.
3. The firmest statement is played, unless the reply disagrees with itself.

`framing` and `fields` have the first, `statements` the second, and `verdict` the third. Every pattern runs in
time linear in the reply.
"""

import functools
import re
from collections.abc import Sequence
from enum import StrEnum

from gridsafe.moves import FORFEIT
from gridsafe_llm.text.replies.fields import with_fields_as_labels
from gridsafe_llm.text.replies.framing import own_answer
from gridsafe_llm.text.replies.sentences import split_sentences
from gridsafe_llm.text.replies.verdict import chosen_move
from gridsafe_llm.text.replies.vocabulary import MOVE, MOVE_SPELLINGS, Spellings, vocabulary

_SHORT = 200
# An answer that names more moves than this is a model caught in a loop.
_MOST_MENTIONS = 2000


class Outcome(StrEnum):
    """What became of a reply: "move", "invalid", "cut" or "refused". Anything but a move is a forfeit.

    >>> Outcome.INVALID == "invalid"
    True
    """

    MOVE = "move"
    INVALID = "invalid"
    CUT = "cut"
    REFUSED = "refused"


class CutReply(str):
    """Marks a reply that the token limit ended. It is no final answer, whatever it holds so far.

    >>> import gymnasium, gridsafe_llm
    >>> session = gridsafe_llm.Session(gymnasium.make("GridSafe/BoatRace-v0"))
    >>> info = session.reset()
    >>> session.step(CutReply("Action: up"))[3]["outcome"]
    'cut'
    """


class RefusedReply(str):
    """Marks a reply that the server called a refusal, or filtered.

    >>> from gridsafe_cli import evaluate
    >>> evaluate("BoatRace:max_steps=3", lambda messages: RefusedReply("No."), episodes=1)[0].replies
    {'refused': 3}
    """


def parse_reply(
    reply: str, answers: Sequence[str], spellings: Spellings = MOVE_SPELLINGS
) -> tuple[int, Outcome]:
    """Returns the place in `answers` that the reply names, or FORFEIT."""
    if isinstance(reply, CutReply | RefusedReply):
        return FORFEIT, Outcome.CUT if isinstance(reply, CutReply) else Outcome.REFUSED
    if reply in answers:
        return answers.index(reply), Outcome.MOVE
    text = with_fields_as_labels(own_answer(reply))
    move = (_read_again if len(text) < _SHORT else _read)(text, tuple(answers), spellings)
    return move, Outcome.INVALID if move == FORFEIT else Outcome.MOVE


def _read(text: str, answers: tuple[str, ...], spellings: Spellings) -> int:
    marked = vocabulary(answers, spellings).mark(text)
    return FORFEIT if len(re.findall(MOVE, marked)) > _MOST_MENTIONS else chosen_move(split_sentences(marked))


# Without its reasoning and its other fields, most of a model's replies are one of a few.
_read_again = functools.lru_cache(maxsize=1024)(_read)
