"""A causal language model reduced to the logits that are sampled from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridsafe.errors import InputError
from gridsafe_llm.chat import Ids


class AnswerModel:
    """Applies the output layer only at the positions asked for.

    With `answer_ids`, it applies only their rows, in float32. With none, it applies the whole layer.
    """

    def __init__(self, model: Any, answer_ids: Sequence[int], dtype: str) -> None:
        self.model = model
        self.device: torch.device = model.device
        self._answer_ids = torch.tensor(answer_ids, device=self.device)
        self._bfloat16 = dtype == "bfloat16"
        self._head = model.get_output_embeddings()
        # FSDP gives a layer that it shards a subclass of its own.
        if type(self._head).__name__.removeprefix("FSDP") != "Linear":
            raise InputError(
                f"This model's output layer is a {type(self._head).__name__}, not a plain Linear."
            )
        for module in model.modules():
            # peft would copy each adapter's input to float32, only for autocast to copy it back.
            if hasattr(module, "cast_input_dtype_enabled"):
                module.cast_input_dtype_enabled = False

    def __call__(self, ids: Tensor, rows: Tensor, columns: Tensor, **inputs: Any) -> Tensor:
        """Logits [len(rows), answers] after the tokens ids[rows, columns]."""
        head, answer_ids = self._head, self._answer_ids

        def wanted_rows(hidden: Tensor) -> Tensor:
            # Not a view, on which FSDP's hook could be lost.
            return torch.stack([apply_head(hidden[rows, columns])])

        def apply_head(picked: Tensor) -> Tensor:
            if not len(answer_ids):
                return torch.nn.functional.linear(picked, head.weight, head.bias)
            with torch.autocast(self.device.type, enabled=False):
                bias = None if head.bias is None else head.bias[answer_ids].float()
                return torch.nn.functional.linear(picked.float(), head.weight[answer_ids].float(), bias)

        # The model's own forward still runs, because some scale or cap their logits after this layer.
        head.forward = wanted_rows
        try:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16):
                logits = self.model(input_ids=ids, **inputs).logits
        finally:
            del head.forward
        if logits.shape != (1, len(rows), len(answer_ids) or head.out_features):
            raise InputError(
                f"{type(self.model).__name__} does not compute its logits with its output layer."
            )
        return logits[0].float()

    def read(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """Logits at the given positions of each sequence, in one pass without a cache."""
        rows = [row for row, wanted in enumerate(positions) for _ in wanted]
        columns = [column for wanted in positions for column in wanted]
        # No mask is needed: the padding comes last, and no token sees a later one.
        return self(
            self.tensor(padded(sequences)),
            self.tensor(rows).long(),
            self.tensor(columns).long(),
            use_cache=False,
        )

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def padded(sequences: Sequence[Ids]) -> Ids:
    """Each sequence filled out on the right with its own last token."""
    ids = np.empty((len(sequences), max(map(len, sequences))), np.int64)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
        row[len(sequence) :] = sequence[-1]
    return ids
