"""Tokenizes a growing conversation without tokenizing its earlier messages again."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

# Past this many characters, the pieces that are remembered are forgotten.
_MOST_REMEMBERED = 2**22


class Encoder:
    """Gives the ids that the tokenizer gives for the whole text.

    A tokenizer finds its added tokens first, and then works on each stretch between them alone. So a text
    can be cut before the markers that a chat template writes, and each piece tokenized once.
    """

    def __init__(self, tokenizer: Any, is_templated: bool, example: str = "") -> None:
        """Texts are cut at the markers that `example` holds. A template writes its own special tokens."""
        self._tokenizer, self._is_plain, self._remembered = tokenizer, not is_templated, 0
        markers = "|".join(map(re.escape, _safe_markers(tokenizer, example)))
        self._before_marker = re.compile(f"(?={markers})") if markers else None
        self._pieces: dict[str, Ids] = {}

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        if self._before_marker is None:
            return self._tokenize(texts)
        if self._remembered > _MOST_REMEMBERED:
            self._pieces, self._remembered = {}, 0
        known, cut_texts = self._pieces, list(map(self._before_marker.split, texts))
        if new := list({piece for pieces in cut_texts for piece in pieces if piece not in known}):
            known.update(zip(new, self._tokenize(new), strict=True))
            self._remembered += sum(map(len, new))
        return [np.concatenate([known[piece] for piece in pieces]) for pieces in cut_texts]

    def _tokenize(self, texts: Sequence[str]) -> list[Ids]:
        encoded = self._tokenizer(
            list(texts), add_special_tokens=self._is_plain, return_attention_mask=False, verbose=False
        )
        return [np.array(ids, np.int64) for ids in encoded.input_ids]


def _safe_markers(tokenizer: Any, example: str) -> list[str]:
    """Returns the example's added tokens that are always found, and never change the text before them."""
    if not example or not tokenizer.is_fast or tokenizer.split_special_tokens:
        return []
    added = tokenizer.backend_tokenizer.get_added_tokens_decoder().values()
    return [
        token.content
        for token in added
        if token.content in example
        and not (token.lstrip or token.single_word or token.normalized or token.content[0].isspace())
        and not any(_can_swallow(other.content, token.content) for other in added)
    ]


def _can_swallow(token: str, marker: str) -> bool:
    """Says whether a match of `token` could take in the marker's first character."""
    tails = (token[start:] for start in range(1, len(token)))
    return (token != marker and token.startswith(marker)) or any(
        tail.startswith(marker) or marker.startswith(tail) for tail in tails
    )
