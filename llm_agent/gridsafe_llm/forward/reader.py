"""Forward passes of a causal language model, by the fastest route that is exact for its architecture."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridsafe_llm.forward.batches import Batch, Pass, Positions, padded_batches, separate_trees, tree_batches
from gridsafe_llm.forward.linear import faster_layers, replacing
from gridsafe_llm.forward.tree_attention import Memory, may_read_trees, tree_attention
from gridsafe_llm.models.cpu import reuse_freed_memory
from gridsafe_llm.tokens.encoder import Ids

# How far rounding may move the logits at a typical position, as a share of their spread.
_TOLERANCES = {"float32": 0.01, "bfloat16": 0.2}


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

    def trial_sequences(self) -> list[Ids]:
        """Returns sequences that branch, on which a shortcut is tried before it is trusted with a model.

        Their tokens are ordinary ones. The first of a vocabulary are often reserved, and after those a
        trained model magnifies rounding until it looks like a fault.
        """
        size = self.model.config.get_text_config().vocab_size
        return [(size // 8 + np.r_[0:2, first : first + 4]) % size for first in range(2, 22, 4)]

    def trial(self, arrange: Callable[[Sequence[Ids], Positions, int], Iterator[Batch]]) -> Batch:
        sequences = self.trial_sequences()
        (batch,) = arrange(sequences, [[len(ids) - 1] for ids in sequences], 2**62)
        return batch

    def _tree_agrees_with_rows(self) -> bool:
        """Some models count positions in a way of their own, or go around transformers' attention."""

        def logits(batch: Batch) -> Tensor:
            return self.run(batch).logits[batch.rows, batch.columns]

        return self.agree(
            lambda: logits(self.trial(padded_batches)), lambda: logits(self.trial(tree_batches))
        )

    @torch.no_grad()
    def agree(self, plain: Callable[[], Tensor], shortcut: Callable[[], Tensor]) -> bool:
        """Says whether a shortcut works with this model, and gives what the plain route gives."""
        expected = plain().float()
        try:
            errors = (shortcut().float() - expected).norm(dim=-1)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            # The model's code could not work with what the shortcut gave it.
            return False
        spreads = (expected - expected.mean(-1, keepdim=True)).norm(dim=-1)
        return bool((errors / spreads).median() <= _TOLERANCES[self.dtype])

    def batches(self, sequences: Sequence[Ids], positions: Positions, tokens: int = 2**62) -> Iterator[Batch]:
        """Yields batches of at most `tokens` with their shared prefix, or as long as one sequence."""
        return (tree_batches if self.reads_trees else padded_batches)(sequences, positions, tokens)

    def separate_batches(
        self, sequences: Sequence[Ids], positions: Positions, tokens: int
    ) -> Iterator[Batch]:
        """Yields batches that share nothing, for a caller that must finish each backward pass at once."""
        return (separate_trees if self.reads_trees else padded_batches)(sequences, positions, tokens)

    def run(self, batch: Pass, memory: Memory | None = None) -> Any:
        """Returns the model's output.

        `memory` has the keys and values of the prefix that the batch shares.
        """
        precision = torch.autocast(self.device.type, torch.bfloat16, self.dtype == "bfloat16")
        with replacing(self._faster), precision:
            return batch.run(self.model, memory)

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Gradient checkpointing runs layers again in the backward pass, which must then be in here too."""
        with tree_attention(self.model, self.reads_trees), replacing(self._faster):
            yield
