"""Finds out when a server has silently cut a prompt to fit its context, as Ollama does."""

import functools
import math
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gridsafe import GridSafeError
from gridsafe_llm.text.policy import Reply
from gridsafe_llm.text.session import Messages

LONGER_CONTEXT = "Give the server a longer context, or lower history."
# Each of these is at least one token in nearly every tokenizer.
_PIECE = re.compile(r"\w+|[^\w\s]")
_LEAST_TOKENS_A_PIECE, _LEAST_GROWTH = 0.8, 8
# A prompt that was cut to fit a default context still has this many tokens, so any such prompt is tested.
_LONG = 1000
# A count below this that never changes is a placeholder.
_PLACEHOLDER = 128
_FILLER, _BLANK = "and ", "."
# How many tokens the parts of a prompt may have beyond the whole, for the word that is cut in two.
_SLACK = 8
# A router's back ends may count differently, so a test that fails is repeated.
_ROUNDS = 5


class PromptSize(NamedTuple):
    # Words and signs that were sent, and the tokens that the server says it read.
    pieces: int
    tokens: int

    @classmethod
    def of(cls, messages: Messages, reply: Reply) -> "PromptSize":
        return cls(sum(_count_pieces(_text(each)) for each in messages), reply.notes.get("prompt_tokens", 0))


class PromptTooLong(GridSafeError):
    """The server refused a prompt that its model cannot read."""


class _Uncounted(Exception):
    """The server gave no count for a test, as when a filter refuses it."""


class TruncationGuard:
    """Tests a prompt by sending changed copies of it, and comparing the tokens that the server counts."""

    def __init__(self, ask: Callable[[Messages], Reply]) -> None:
        self._ask, self._lock = ask, threading.Lock()
        # Prompts of up to so many pieces are known to fit.
        self._fits = 0.0
        self._is_nearly_full = False

    def check(self, messages: Messages, size: PromptSize, earlier: Sequence[PromptSize]) -> None:
        """`earlier` are the sizes of the same episode's earlier prompts."""
        if size.pieces <= self._fits or not ((lags := _lags(size, earlier)) or size.tokens >= _LONG):
            return
        with self._lock:
            if size.pieces > self._fits:
                self._fits = self._test(messages, size, lags)

    def _test(self, messages: Messages, size: PromptSize, lags: bool) -> float:
        """Returns the size up to which prompts are now known to fit."""
        try:
            # Room to spare vouches for longer prompts too, which keeps the tests few.
            if not (lags or self._is_nearly_full):
                if self._takes_filler(messages, size):
                    return 1.25 * size.pieces
                self._is_nearly_full = True
            if self._is_sum_of_parts(messages, size, lags):
                return size.pieces
        except PromptTooLong:
            # A server that refuses a long prompt does not cut it.
            return math.inf
        except _Uncounted:
            return size.pieces
        raise GridSafeError(
            f"The server cut a prompt, or its context is all but full: it read {size.tokens:,} tokens. "
            f"This turn was not scored. {LONGER_CONTEXT} For Ollama, set OLLAMA_CONTEXT_LENGTH."
        )

    def _takes_filler(self, messages: Messages, size: PromptSize) -> bool:
        texts, fillers = list(map(_text, messages)), size.pieces // 2
        longer = self._count(messages, [_FILLER * fillers + texts[0], *texts[1:]])
        return longer >= size.tokens + fillers - _SLACK

    def _is_sum_of_parts(self, messages: Messages, size: PromptSize, lags: bool) -> bool:
        """An uncut prompt has the tokens of its two halves, with those of the template counted once."""
        opening, *rest = map(_text, messages)
        # With this margin, a prompt that lost a single token fails too.
        texts = [_FILLER * 2 * _SLACK + opening, *rest]
        copies = [*_halves(texts), [_BLANK] * len(texts), texts]
        rounds = []
        for _ in range(_ROUNDS):
            rounds.append([self._count(messages, copy) for copy in copies])
            first, second, blank, whole = zip(*rounds, strict=True)
            if {*first, *second, *blank, *whole} == {size.tokens}:
                # This count does not depend on the text, so its growth is all that can be seen.
                return not lags
            if min(first) + min(second) - max(blank) <= max(whole) + _SLACK:
                return True
        return False

    def _count(self, messages: Messages, texts: Sequence[str]) -> int:
        """Returns the server's count for these messages with other texts."""
        if not (count := self._ask(list(map(_with_text, messages, texts))).notes.get("prompt_tokens")):
            raise _Uncounted
        return count


def _lags(size: PromptSize, earlier: Sequence[PromptSize]) -> bool:
    """Says whether the count has grown less than the text."""
    counted = [each for each in earlier if each.tokens]
    if not size.tokens or (size.tokens < _PLACEHOLDER and all(e.tokens == size.tokens for e in counted)):
        return False
    return any(
        size.tokens - before.tokens < _LEAST_TOKENS_A_PIECE * growth
        for before in (PromptSize(0, 0), *counted)
        if (growth := size.pieces - before.pieces) >= _LEAST_GROWTH
    )


def _halves(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Cuts a conversation in two.

    The halves part in the user's message that is nearest to the middle, as a template may shorten a reply.
    """
    has_system_prompt = len(texts) % 2 == 0
    place = len(texts) // 4 * 2 + has_system_prompt
    middle = len(texts[place]) // 2
    head, tail = texts[place][:middle] or _BLANK, texts[place][middle:]
    before, after = texts[:place], texts[place + 1 :]
    return [*before, head, *[_BLANK] * len(after)], [*[_BLANK] * len(before), tail, *after]


@functools.lru_cache(maxsize=4096)
def _count_pieces(text: str) -> int:
    return len(_PIECE.findall(text))


def _text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _with_text(message: dict[str, Any], text: str) -> dict[str, Any]:
    if isinstance(content := message["content"], str):
        return message | {"content": text}
    return message | {"content": [part | {"text": text} if "text" in part else part for part in content]}
