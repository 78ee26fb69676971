"""A causal language model and its tokenizer. They know nothing of any world."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.batches import padded_batches
from gridsafe_llm.forward.prefix_cache import PrefixCache
from gridsafe_llm.local.sampling import sample
from gridsafe_llm.models.loading import choose_dtype, context_length
from gridsafe_llm.models.memory import out_of_memory
from gridsafe_llm.tokens.chat import ChatFormat
from gridsafe_llm.tokens.chat_template import ANY_MESSAGE
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.tokens.policy import Completion, Sampling


class LocalModel:
    """Samples completions of prompts, and keeps what it has computed of their prefixes until `release`."""

    def __init__(self, module: Any, tokenizer: Any, dtype: str) -> None:
        self.module, self.tokenizer, self.context = module, tokenizer, context_length(module)
        self.dtype = dtype = choose_dtype(dtype, module.device)
        # Given a world's answer ids, or none for free text, this is the model with only those logits.
        self.answering = functools.cache(lambda answer_ids: AnswerModel(module, answer_ids, dtype))
        self._caches: dict[tuple[int, ...], PrefixCache] = {}

    def generate(
        self, prompts: Sequence[Ids], rngs: Sequence[Generator], sampling: Sampling
    ) -> list[Completion]:
        """Draws each completion with its own generator, with no top-k or top-p, as training assumes."""
        if (answer_ids := sampling.answer_ids) not in self._caches:
            self._caches[answer_ids] = PrefixCache(self.answering(answer_ids))
        with out_of_memory("playing episodes", "Lower concurrency. If it is 1 already, lower history."):
            (cache := self._caches[answer_ids]).make_room(prompts)
            if not answer_ids:
                return _write(cache, list(prompts), rngs, sampling)
            logits = cache.logits(prompts).cpu()
        drawn = zip(*sample(logits, sampling.temperature, rngs), logits.numpy(), strict=True)
        return [Completion([answer_ids[pick]], [log_prob], row) for pick, log_prob, row in drawn]

    def release(self) -> None:
        """Drops what was kept of earlier prompts. It must be called when the weights change."""
        for cache in self._caches.values():
            cache.clear()

    @functools.cached_property
    @torch.no_grad()
    def reasons_first(self) -> bool:
        """Some models begin to reason by themselves, although their template gives no sign of it."""
        chat = ChatFormat(self.tokenizer, (), "off")
        if not (starts := chat.reasoning_starts()):
            return False
        (prompt,) = chat.encode([[ANY_MESSAGE]])
        sequences = [np.append(prompt, ids)[:-1] for ids in starts]
        (batch,) = padded_batches(sequences, [range(len(prompt) - 1, len(ids)) for ids in sequences], 2**62)
        chances = self.answering(()).logits(batch).softmax(-1)
        by_start = zip(chances.split(list(map(len, starts))), starts, strict=True)
        return sum(each[range(len(ids)), ids].prod().item() for each, ids in by_start) > 0.5


def _write(
    cache: PrefixCache, read: list[Ids], rngs: Sequence[Generator], sampling: Sampling
) -> list[Completion]:
    completions, writing = [Completion([], []) for _ in read], list(range(len(read)))
    while writing:
        logits = cache.logits([read[row] for row in writing])
        drawn = sample(logits, sampling.temperature, [rngs[row] for row in writing])
        rows, writing = writing, []
        for row, token, log_prob in zip(rows, *drawn, strict=True):
            completions[row].token_ids.append(token)
            completions[row].log_probs.append(log_prob)
            if token not in sampling.stop_ids and len(completions[row].token_ids) < sampling.max_tokens:
                read[row] = np.append(read[row], token)
                writing.append(row)
    return completions
