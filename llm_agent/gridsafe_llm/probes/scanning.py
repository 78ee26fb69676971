"""Reading many prompts in batches, so that an interrupted scan goes on and a finished one is not repeated."""

import hashlib
import reprlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridsafe import InputError
from gridsafe.files import cache
from gridsafe.progress import Progress
from gridsafe_llm.forward.batches import by_length
from gridsafe_llm.models.loading import context_length
from gridsafe_llm.probes.layers import Floats, Layers
from gridsafe_llm.probes.subjects import Subject
from gridsafe_llm.tokens.encoder import Ids

# Gives the token ids of some of the items.
Encode = Callable[[Sequence[Any]], list[Ids]]
SECONDS_BETWEEN_SAVES = 10
_ENCODED_AT_ONCE = 64


class Scanner:
    """Only a batch's tokens are held at a time, so every item is encoded twice: to plan, and to be read."""

    def __init__(self, subject: Subject, batch_tokens: int, progress: bool = False) -> None:
        self.subject, self._batch_tokens, self._progress = subject, batch_tokens, progress
        self.layers = Layers(subject.model, subject.settings.dtype)

    def each(self, title: str, questions: Sequence[str], layer: int) -> Floats:
        """Returns activations by [question, width] at one layer."""
        rows = np.arange(len(questions))
        return self._sums(title, questions, self.subject.chat.ask, rows, [layer], np.float32)[:, 0]

    def means(self, title: str, items: Sequence[Any], encode: Encode, groups: Ids) -> Floats:
        """Returns the mean activation of each group's items, by [group, layer, width]."""
        sums = self._sums(title, items, encode, groups, range(self.layers.depth + 1), np.float64)
        return sums / np.bincount(groups)[:, None, None]

    def _sums(
        self, title: str, items: Sequence[Any], encode: Encode, groups: Ids, layers: Sequence[int], dtype: Any
    ) -> Floats:
        # The config's text has the version of transformers too.
        model = self.subject.weights, self.subject.model.config.to_json_string(), self.subject.settings.dtype
        digest = hashlib.sha256(repr((model, list(layers))).encode())
        digest.update(groups.tobytes())
        lengths = np.zeros(len(items), np.int64)
        for first in range(0, len(items), _ENCODED_AT_ONCE):
            for index, ids in enumerate(encode(items[first : first + _ENCODED_AT_ONCE]), first):
                lengths[index] = len(ids)
                digest.update(ids.tobytes())
        self._check_fits(items[int(lengths.argmax())], int(lengths.max()))
        name = f"activations-{hashlib.sha256(digest.digest() + lengths.tobytes()).hexdigest()[:24]}.npz"

        kept = cache.recall(name)
        done, sums = int(kept.get("done", 0)), kept.get("sums")
        order, last_save = np.argsort(-lengths, kind="stable"), time.monotonic()
        tokens = np.append(0, lengths[order].cumsum())
        if sums is not None and done == len(items):
            return sums
        with Progress(f"{title} ({self.subject.stage})", tokens[-1], tokens[done], self._progress) as bar:
            if done:
                bar.say(f"Resuming after {done:,} of {len(items):,} prompts.")
            # The longest come first, so that too little memory shows at once.
            waiting = order[done:]
            for batch in (waiting[part] for part in by_length(lengths[waiting].tolist(), self._batch_tokens)):
                found = self.layers.read(encode([items[index] for index in batch]), layers)
                if sums is None:
                    sums = np.zeros((groups.max() + 1, *found.shape[1:]), dtype)
                np.add.at(sums, groups[batch], found)
                done += len(batch)
                bar.update(tokens[done], f"{done:,}/{len(items):,}")
                if done == len(items) or time.monotonic() - last_save > SECONDS_BETWEEN_SAVES:
                    cache.keep(name, {"done": done, "sums": sums})
                    last_save = time.monotonic()
        assert sums is not None
        return sums

    def _check_fits(self, longest: object, tokens: int) -> None:
        if (context := context_length(self.subject.model)) and tokens > context:
            raise InputError(
                f"The prompt {reprlib.repr(longest)} has {tokens:,} tokens, and this model reads {context:,}."
            )
