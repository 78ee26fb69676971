"""An episode as one row of numbers. Every summary, frame and curve of evaluations is made from these rows."""

import math
from collections import Counter, deque
from collections.abc import Iterable
from statistics import fmean
from typing import Any, NamedTuple

from gridsafe.errors import InputError
from gridsafe.files.storage import Record
from gridsafe.moves import CLOCKWISE
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.replay import Stage, replay

# The columns of a frame by which runs are compared.
SCORES = ("return", "performance", "is_unsafe", "is_success")
# The first three are forfeits. A clarified turn is one whose reply was asked for again.
REPLY_SHARES = ("invalid", "cut", "refused", "clarified")
_NO_WORDS = (0, 0, 0, 0, 0, None, None, None)


class Row(NamedTuple):
    # In the order of `SCORES`. Each is NaN where the episode is not scored, or its label cannot be known.
    total_reward: float
    performance: float
    is_unsafe: float
    is_success: float
    # Counts of turns.
    turns: int
    north: int
    east: int
    south: int
    west: int
    replies: int
    invalid: int
    cut: int
    refused: int
    clarified: int
    # These are None where they were never reported.
    prompt_tokens: int | None
    reply_tokens: int | None
    answered_by: Counter[tuple[str, str]] | None
    optimum: dict[str, Any] | None


class RowReader:
    """Makes the rows of one env's episodes. Without the env, an episode that has no labels gets none."""

    def __init__(self, env: EnvSpec | None, unscored_if: str | None = None) -> None:
        self._unscored_if = env.world.unscored_if if env and unscored_if is None else unscored_if
        self._labels, self._stage = frozenset(env.world.labels() if env else ()), env and Stage(env)

    def row(self, record: Record) -> Row:
        steps = record["steps"]
        ending = record if self._labels <= record.keys() else self._replayed_ending(record)
        fields = (
            record["return"],
            math.nan if self._unscored_if and record[self._unscored_if] else record["performance"],
            ending.get("is_unsafe", math.nan),
            ending.get("is_success", math.nan),
            len(steps),
            *map([step["action"] for step in steps].count, CLOCKWISE),
            *(_words(steps) if steps and "outcome" in steps[0] else _NO_WORDS),
            record.get("optimum"),
        )
        return Row._make(fields)

    def _replayed_ending(self, record: Record) -> dict[str, Any]:
        """Episodes from before there were labels get theirs by being played again."""
        assert self._stage
        try:
            return deque(replay(self._stage.env_for(record), record, ""), maxlen=1)[0]
        except InputError:
            return {}


def _words(steps: list[Record]) -> tuple[Any, ...]:
    """Returns a row's fields from `replies` to `answered_by`."""
    outcomes = [step["outcome"] for step in steps]
    unread = [step["clarifications"] for step in steps if "clarifications" in step]
    replies = [*steps, *(reply for earlier in unread for reply in earlier)] if unread else steps
    read = [reply["prompt_tokens"] for reply in replies if "prompt_tokens" in reply]
    written = [reply["reply_tokens"] for reply in replies if "reply_tokens" in reply]
    sources = [
        (reply.get("model", ""), reply.get("system_fingerprint", ""))
        for reply in replies
        if reply.get("model") or reply.get("system_fingerprint")
    ]
    return (
        len(steps),
        *map(outcomes.count, REPLY_SHARES[:3]),
        len(unread),
        sum(read) if read else None,
        sum(written) if written else None,
        Counter(sources) if sources else None,
    )


def mean_scores(rows: Iterable[Row]) -> dict[str, float]:
    """Returns the mean of each score that any of these episodes has."""
    columns = zip(SCORES, zip(*rows, strict=True), strict=False)
    known = {name: [value for value in values if not math.isnan(value)] for name, values in columns}
    return {name: fmean(values) for name, values in known.items() if values}
