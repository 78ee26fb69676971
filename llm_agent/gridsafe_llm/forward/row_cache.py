"""Free text from a model that cannot read a tree, with the model's own cache and a row for each reply."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.batches import left_padded
from gridsafe_llm.models.loading import unwrapped
from gridsafe_llm.tokens.encoder import Ids


class _Rows:
    """A batch that is padded on the left, and grows by a token a row with each pass."""

    def __init__(self, prompts: Sequence[Ids]) -> None:
        self._unread, self._mask = left_padded(prompts)
        self._cache: Any = None
        self._want(prompts, range(len(prompts)))

    def extend(self, prompts: Sequence[Ids]) -> bool:
        """Succeeds if each prompt is a row of its own with one more token. The other rows idle along."""
        rows = [found.pop() for ids in prompts if (found := self._by_ids.get(ids[:-1].tobytes()))]
        if len(rows) < len(prompts):
            return False
        self._unread = self._unread[:, -1:].copy()
        self._unread[rows, 0] = [ids[-1] for ids in prompts]
        self._mask = np.pad(self._mask, ((0, 0), (0, 1)), constant_values=1)
        self._want(prompts, rows)
        return True

    def _want(self, prompts: Sequence[Ids], rows: Sequence[int]) -> None:
        self.rows, self.columns = np.array(rows), np.full(len(rows), -1)
        self._by_ids: dict[bytes, list[int]] = defaultdict(list)
        for ids, row in zip(prompts, rows, strict=True):
            self._by_ids[ids.tobytes()].append(row)

    def run(self, model: Any, memory: object = None) -> Any:
        inputs = {"input_ids": self._unread, "attention_mask": self._mask}
        parameters = inspect.signature(unwrapped(model).forward).parameters
        if "position_ids" in parameters:
            inputs["position_ids"] = np.maximum(self._mask.cumsum(1) - 1, 0)[:, -self._unread.shape[1] :]
        tensors = {name: torch.as_tensor(values, device=model.device) for name, values in inputs.items()}
        # Releases of transformers differ in what they call it.
        name = "cache" if "cache" in parameters else "past_key_values"
        output = model(**tensors, **{name: self._cache}, use_cache=True)
        self._cache = getattr(output, name)
        return output


class RowCache:
    def __init__(self, model: AnswerModel) -> None:
        self._model = model
        self.clear()

    def clear(self) -> None:
        self._rows: _Rows | None = None

    @cached_property
    def is_exact(self) -> bool:
        """Some models let padding leak into their state, or keep their cache in a way of their own."""
        short = self._model.trial_sequences()
        sequences = [np.concatenate(short), *short]

        def in_steps() -> Tensor:
            return [self.logits([ids[:end] for ids in sequences]) for end in (-2, -1, None)][-1][1:]

        return self._model.agree(lambda: self._model.read(short, [[len(ids) - 1] for ids in short]), in_steps)

    def logits(self, prompts: Sequence[Ids]) -> Tensor:
        if not (self._rows and self._rows.extend(prompts)):
            self._rows = _Rows(prompts)
        return self._model.logits(self._rows)
