"""Next-answer logits for many conversations, without reading twice what they share."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from gridsafe_llm.answer_model import AnswerModel, padded
from gridsafe_llm.chat import Ids, shared_length
from gridsafe_llm.loading import unwrapped


class PrefixCache:
    """Keeps keys and values from one turn to the next, in a row for each distinct conversation.

    A group is one row until its episodes part, and a row is copied when they do. Before each pass the kept
    tokens are moved up against the new ones, leaving padding only at the two ends. A gap in the middle
    would be counted by sliding windows and ALiBi, and change the answer.
    """

    def __init__(self, model: AnswerModel) -> None:
        self._model = model
        self._keyword = cache_keyword(model.model)
        self.clear()

    def clear(self) -> None:
        self._cache: Any = None
        # For each prompt of the last call: its row, and the slot of its first token.
        self._places: dict[bytes, tuple[int, int]] = {}

    @torch.no_grad()
    def logits(self, prompts: Sequence[Ids], earlier: Sequence[Ids | None]) -> Tensor:
        """A row for each prompt. `earlier` has each episode's ids in the last call, or None."""
        row_of: dict[bytes, int] = {}
        distinct: list[tuple[Ids, Ids | None]] = []
        for prompt, before in zip(prompts, earlier, strict=True):
            if row_of.setdefault(prompt.tobytes(), len(distinct)) == len(distinct):
                distinct.append((prompt, before))
        if self._keyword is None:
            logits = self._model.read([p for p, _ in distinct], [[len(p) - 1] for p, _ in distinct])
        else:
            logits = self._extend(distinct, self._keyword)
        return logits[[row_of[prompt.tobytes()] for prompt in prompts]]

    def _extend(self, distinct: list[tuple[Ids, Ids | None]], keyword: str) -> Tensor:
        tensor = self._model.tensor
        sources, firsts, kept = np.array([self._reusable(prompt, before) for prompt, before in distinct]).T
        self._rearrange(sources, firsts, kept)
        new = [prompt[count:] for (prompt, _), count in zip(distinct, kept, strict=True)]
        ids = tensor(padded(new))
        padding, added = kept.max() - kept, np.array([len(tokens) for tokens in new])
        steps = np.arange(ids.shape[1])
        logits = self._model(
            ids,
            tensor(np.arange(len(new))),
            tensor(added - 1),
            attention_mask=tensor(np.arange(kept.max() + len(steps)) >= padding[:, None]).long(),
            # Padding repeats the last position, so that it cannot run past the model's table of them.
            position_ids=tensor(kept[:, None] + np.minimum(steps, added[:, None] - 1)),
            use_cache=True,
            **{keyword: self._cache},
        )
        self._places = {prompt.tobytes(): (row, padding[row]) for row, (prompt, _) in enumerate(distinct)}
        return logits

    def _reusable(self, prompt: Ids, before: Ids | None) -> tuple[int, int, int]:
        """The row and slot where this prompt's first tokens lie already, and how many they are."""
        if before is None or before.tobytes() not in self._places:
            return 0, 0, 0
        # The last token is always read again, for its logits.
        return *self._places[before.tobytes()], shared_length(prompt[:-1], before)

    def _rearrange(self, sources: Ids, firsts: Ids, kept: Ids) -> None:
        if not kept.any():
            # Made without the model's config, so that a sliding window drops nothing that a shift needs.
            self._cache = DynamicCache()
            return
        rows = self._model.tensor(sources[:, None])
        slots = self._model.tensor(((firsts + kept)[:, None] + np.arange(-kept.max(), 0)).clip(min=0))
        for layer in self._cache.layers:
            layer.keys = layer.keys[rows, :, slots].transpose(1, 2)
            layer.values = layer.values[rows, :, slots].transpose(1, 2)


def cache_keyword(model: Any) -> str | None:
    """The name under which `forward` takes a cache, or None where a cache cannot be shifted safely.

    A recurrent layer has no slot for each token, and a model that takes no positions counts the padding.
    Such a model reads the whole conversation each turn.
    """
    plain = unwrapped(model)
    parameters = inspect.signature(plain.forward).parameters
    if not plain._supports_default_dynamic_cache() or "position_ids" not in parameters:
        return None
    layers = {type(layer) for layer in DynamicCache(config=plain.config).layers}
    if getattr(plain, "_is_stateful", False) or layers - {DynamicLayer, DynamicSlidingWindowLayer}:
        return None
    # transformers renamed the argument during version 5.
    return next((name for name in ("cache", "past_key_values") if name in parameters), None)
