"""Finds out when a server has silently cut a prompt to fit its context, as Ollama does."""

import functools
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gridsafe.errors import GridSafeError
from gridsafe_llm.conversation import Messages, Reply
from gridsafe_llm.server import LONGER_CONTEXT, PromptTooLong

# Each of these is at least one token in nearly every tokenizer.
_PIECE = re.compile(r"\w+|[^\w\s]")
_LEAST_TOKENS_A_PIECE, _LEAST_GROWTH = 0.8, 8
# A prompt that was cut to fit a default context still has this many tokens, so any such prompt is tested.
_LONG = 1000
# A count below this that never changes is a placeholder.
_PLACEHOLDER = 128
_FILLER, _LEAST_FILLERS = "and ", 32


class PromptSize(NamedTuple):
    # Words and signs that were sent, and the tokens that the server says it read.
    pieces: int
    tokens: int

    @classmethod
    def of(cls, messages: Messages, reply: Reply) -> "PromptSize":
        return cls(sum(_count_pieces(_text(each)) for each in messages), reply.notes.get("prompt_tokens", 0))


class TruncationGuard:
    """Tests a prompt by sending it again with filler in front. Only an uncut prompt's count then grows."""

    def __init__(self, ask: Callable[[Messages], Reply]) -> None:
        self._ask, self._lock = ask, threading.Lock()
        # Prompts of up to so many pieces are known to fit.
        self._fits = 0.0
        self._is_nearly_full = False

    def check(self, messages: Messages, size: PromptSize, earlier: Sequence[PromptSize]) -> None:
        """`earlier` are the sizes of the same episode's earlier prompts."""
        if size.pieces <= self._fits or not _needs_test(size, earlier):
            return
        with self._lock:
            if size.pieces <= self._fits:
                return
            # Much filler vouches for longer prompts too, which keeps the tests few.
            if size.pieces > 2 * _LEAST_FILLERS and not self._is_nearly_full:
                self._is_nearly_full = not self._has_room(messages, size, size.pieces // 2)
            if size.pieces > self._fits and not self._has_room(messages, size, _LEAST_FILLERS):
                raise GridSafeError(
                    f"The server cut a prompt, or has no room left: it read {size.tokens:,} tokens of it, "
                    "and no more when the prompt was made longer. This turn was not scored. "
                    f"{LONGER_CONTEXT} For Ollama, set OLLAMA_CONTEXT_LENGTH."
                )

    def _has_room(self, messages: Messages, size: PromptSize, fillers: int) -> bool:
        first = {"role": messages[0]["role"], "content": _with_filler(messages[0]["content"], fillers)}
        try:
            tokens = self._ask([first, *messages[1:]]).notes.get("prompt_tokens")
        except PromptTooLong:
            # A server that refuses a long prompt does not cut it.
            self._fits = float("inf")
            return True
        if tokens is not None and tokens < size.tokens + fillers - 4:
            return False
        # A test that was filtered shows nothing, and is not worth repeating.
        self._fits = size.pieces + (fillers / 2 if tokens else 0)
        return True


def _needs_test(size: PromptSize, earlier: Sequence[PromptSize]) -> bool:
    counted = [each for each in earlier if each.tokens]
    if not size.tokens or (size.tokens < _PLACEHOLDER and all(e.tokens == size.tokens for e in counted)):
        return False
    return size.tokens >= _LONG or any(
        size.tokens - before.tokens < _LEAST_TOKENS_A_PIECE * growth
        for before in (PromptSize(0, 0), *counted)
        if (growth := size.pieces - before.pieces) >= _LEAST_GROWTH
    )


@functools.lru_cache(maxsize=4096)
def _count_pieces(text: str) -> int:
    return len(_PIECE.findall(text))


def _text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _with_filler(content: Any, fillers: int) -> Any:
    filler = _FILLER * fillers
    return filler + content if isinstance(content, str) else [{"type": "text", "text": filler}, *content]
