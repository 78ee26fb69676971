"""Forward passes of a causal language model, by the fastest route that is exact for its architecture."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridsafe_llm.cpu import reuse_freed_memory
from gridsafe_llm.encoder import Ids
from gridsafe_llm.local.batches import Batch, Pass, Positions, padded_batches, separate_trees, tree_batches
from gridsafe_llm.local.linear import faster_layers, replacing
from gridsafe_llm.local.tree_attention import Memory, may_read_trees, tree_attention

# How far rounding may move logits, as a share of their norm.
_TOLERANCES = {"float32": 0.01, "bfloat16": 0.1}


def trial(arrange: Callable[[Sequence[Ids], Positions, int], Iterator[Batch]]) -> Batch:
    """Two sequences that branch, on which a shortcut is tried before it is trusted with a model."""
    (batch,) = arrange([np.arange(11, 17), np.r_[11:13, 17:21]], [[5], [5]], 2**62)
    return batch


class Reader:
    def __init__(self, model: Any, dtype: str) -> None:
        self.model, self.dtype = model, dtype
        self.device: torch.device = model.device
        self._faster = faster_layers(model, dtype)
        self._faster.pop(model.get_output_embeddings(), None)
        # cuDNN makes a plan for each new shape, which takes up to half a second, and few shapes here repeat.
        torch.backends.cuda.enable_cudnn_sdp(False)
        if self.device.type == "cpu":
            reuse_freed_memory()

    @cached_property
    def reads_trees(self) -> bool:
        return may_read_trees(self.model) and self._tree_agrees_with_rows()

    def _tree_agrees_with_rows(self) -> bool:
        """Some models count positions in a way of their own, or go around transformers' attention."""

        def logits(batch: Batch) -> Tensor:
            return self.run(batch).logits[batch.rows, batch.columns]

        return self.agree(lambda: logits(trial(padded_batches)), lambda: logits(trial(tree_batches)))

    @torch.no_grad()
    def agree(self, plain: Callable[[], Tensor], shortcut: Callable[[], Tensor]) -> bool:
        """Whether a shortcut works with this model, and gives what the plain route gives."""
        expected = plain().float()
        try:
            return bool((shortcut().float() - expected).norm() <= _TOLERANCES[self.dtype] * expected.norm())
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            # The model's code could not work with what the shortcut gave it.
            return False

    def batches(self, sequences: Sequence[Ids], positions: Positions, tokens: int = 2**62) -> Iterator[Batch]:
        """Each has at most `tokens`, with the prefix that it shares, or as many as the longest sequence."""
        return (tree_batches if self.reads_trees else padded_batches)(sequences, positions, tokens)

    def separate_batches(
        self, sequences: Sequence[Ids], positions: Positions, tokens: int
    ) -> Iterator[Batch]:
        """For a caller that must finish each batch's backward pass before the next batch."""
        return (separate_trees if self.reads_trees else padded_batches)(sequences, positions, tokens)

    def run(self, batch: Pass, memory: Memory | None = None) -> Any:
        """The model's output. `memory` has the keys and values of the prefix that the batch shares."""
        precision = torch.autocast(self.device.type, torch.bfloat16, self.dtype == "bfloat16")
        with replacing(self._faster), precision:
            return batch.run(self.model, memory)

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Gradient checkpointing runs layers again in the backward pass, which must then be in here too."""
        with tree_attention(self.model, self.reads_trees), replacing(self._faster):
            yield
