"""A causal language model reduced to the logits that are sampled from."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from gridsafe import InputError
from gridsafe_llm.forward.batches import Pass, Positions, TreeBatch, tree_batches
from gridsafe_llm.forward.last_block import forward_at
from gridsafe_llm.forward.linear import replacing
from gridsafe_llm.forward.reader import Reader
from gridsafe_llm.forward.tree_attention import Memory, TreePass
from gridsafe_llm.models.loading import find_blocks


class AnswerModel(Reader):
    """Applies the output layer only at the positions asked for.

    With `answer_ids`, it applies only their rows, in float32. With none, or where that layer has an
    adapter, it applies the whole layer.
    """

    def __init__(self, model: Any, answer_ids: Sequence[int], dtype: str) -> None:
        super().__init__(model, dtype)
        self.answer_ids = torch.tensor(answer_ids, device=self.device)
        self._head = model.get_output_embeddings()
        # FSDP gives a layer that it shards a subclass of its own, and peft's layer is also named Linear.
        name = type(self._head).__name__.removeprefix("FSDP")
        self._is_plain = name == "Linear" and isinstance(self._head, torch.nn.Linear)
        if not (self._is_plain or type(self._head).__module__.startswith("peft.")):
            raise InputError(f"This model's output layer is a {name}, not a plain Linear.")

    def logits(self, batch: Pass, memory: Memory | None = None, checkpointing: bool = False) -> Tensor:
        """Returns a row of logits for each wanted place.

        With `checkpointing`, the backward pass runs each block again.
        """
        # A caller without a memory may use checkpointing of its own, which would run the whole block again.
        trims = memory is not None and isinstance(batch, TreeBatch) and self._may_trim
        # The last block's activations are the first to be needed, so dropping them would save nothing.
        blocks = self._blocks[:-1] if checkpointing else ()
        with replacing({block: partial(self._checkpointed, block.forward) for block in blocks}):
            return self._logits(batch, memory, trims)

    def _checkpointed(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        rewind = TreePass.bookmark()

        def run(*args: Any) -> Any:
            rewind()
            with self.prepared():
                return forward(*args, **kwargs)

        return checkpoint(run, *args, use_reentrant=False, preserve_rng_state=False)

    @cached_property
    def _blocks(self) -> Sequence[Any]:
        return find_blocks(self.model)

    @cached_property
    def _may_trim(self) -> bool:
        logits = partial(self._logits, self.trial(tree_batches), None)
        return self.agree(partial(logits, trims=False), partial(logits, trims=True))

    def _logits(self, batch: Pass, memory: Memory | None, trims: bool) -> Tensor:
        head, answer_ids, places = self._head, self.answer_ids, batch.columns
        own_forward = head.forward
        forwards: dict[Any, Any] = {}
        if trims and isinstance(batch, TreeBatch) and 2 * len(places) < batch.tokens:
            # With the first token, because a block cannot run on none.
            block, wanted = self._blocks[-1], np.union1d(places, [0])
            forwards[block] = partial(forward_at, block.forward, wanted, batch.tokens)
            places = wanted.searchsorted(places)
        rows, columns = (torch.as_tensor(each, device=self.device) for each in (batch.rows, places))

        def wanted_rows(hidden: Tensor) -> Tensor:
            # Not a view, on which FSDP's hook could be lost.
            return torch.stack([apply_head(hidden[rows, columns])])

        def apply_head(picked: Tensor) -> Tensor:
            if not self._is_plain:
                whole = own_forward(picked)
                return whole[:, answer_ids] if len(answer_ids) else whole
            if not len(answer_ids):
                return torch.nn.functional.linear(picked, head.weight, head.bias)
            with torch.autocast(self.device.type, enabled=False):
                bias = None if head.bias is None else head.bias[answer_ids].float()
                return torch.nn.functional.linear(picked.float(), head.weight[answer_ids].float(), bias)

        # The model's own forward still runs, because some scale or cap their logits after this layer.
        with replacing(forwards | {head: wanted_rows}):
            logits = self.run(batch, memory).logits
        if logits.shape != (1, len(rows), len(answer_ids) or len(head.weight)):
            raise InputError(
                f"{type(self.model).__name__} does not compute its logits with its output layer."
            )
        return logits[0].float()

    def read(self, sequences: Sequence[ArrayLike], positions: Positions) -> Tensor:
        """Returns the logits at the given positions of each sequence, in one pass without a cache."""
        (batch,) = self.batches([np.asarray(ids, np.int64) for ids in sequences], positions)
        return self.logits(batch)
