"""Attention in which each token of a prefix tree sees only its ancestors.

The tree's tokens go through the model as one row. Attention alone mixes tokens, so it alone is replaced:
it gathers each branch's queries and its path's keys into an ordinary batch, for an ordinary kernel.
"""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from gridsafe_llm.forward.attention_kernels import Kernel, ModelKernel, ProductKernel
from gridsafe_llm.forward.prefix_tree import Branch
from gridsafe_llm.models.loading import unwrapped
from gridsafe_llm.tokens.encoder import Ids

# Given a layer's number and its new keys and values [token, head, width], returns all that paths point to.
Memory = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]
# Says, from a query's position and a key's, whether the one may see the other.
MaskRule = Callable[..., Tensor]

_PREFIX = "gridsafe_tree_"
_KERNELS = ("sdpa", "eager")


class _Sizes(NamedTuple):
    """Limits on a block's queries, and then on the pairs of a query and a key in a batch."""

    queries: int
    batch: int
    # As much padding as costs the same as one more call of the kernel.
    padding: int


# A CPU wants a batch's scores to stay in its cache, and a GPU wants few calls.
_CPU_SIZES, _GPU_SIZES = _Sizes(96, 2**17, 2**12), _Sizes(1024, 2**23, 2**20)


def may_read_trees(model: Any) -> bool:
    """Says whether tokens meet only in attention layers that can be replaced, and positions can be given."""
    plain = unwrapped(model)
    config = plain.config.get_text_config()
    return (
        plain.is_backend_compatible()
        and config._attn_implementation.removeprefix(_PREFIX) in _KERNELS
        and "position_ids" in inspect.signature(plain.forward).parameters
        and not getattr(plain, "_is_stateful", False)
        # Llama 4 scales a query by its place in the row, which shows only in very long rows.
        and not getattr(config, "attn_temperature_tuning", False)
        and plain._supports_default_dynamic_cache()
        and {type(layer) for layer in DynamicCache(config=plain.config).layers}
        <= {DynamicLayer, DynamicSlidingWindowLayer}
    )


@contextmanager
def tree_attention(model: Any, enabled: bool = True) -> Iterator[None]:
    """Within this context, the model can only be run by a `TreePass`."""
    config = model.config.get_text_config()
    before = config._attn_implementation
    if enabled:
        config._attn_implementation = _PREFIX + before.removeprefix(_PREFIX)
    try:
        yield
    finally:
        config._attn_implementation = before


class TreePass:
    """One forward pass over branches whose paths are places in `memory`, or in the pass itself."""

    _current: ContextVar["TreePass"] = ContextVar("tree_pass")

    def __init__(self, branches: Sequence[Branch], memory: Memory | None = None) -> None:
        self.branches, self._memory, self._layers = branches, memory, 0

    def run(self, model: Any) -> Any:
        def row(parts: list[Ids]) -> Tensor:
            return torch.as_tensor(np.concatenate(parts)[None], device=model.device)

        ids = row([branch.tokens for branch in self.branches])
        positions = row([np.arange(branch.start, len(branch.path)) for branch in self.branches])
        outer = self._current.set(self)
        try:
            with tree_attention(model):
                # Without a mask, transformers would take each jump in the positions for a new sequence.
                mask = torch.ones_like(ids)
                return model(input_ids=ids, position_ids=positions, attention_mask=mask, use_cache=False)
        finally:
            self._current.reset(outer)

    @classmethod
    def bookmark(cls) -> Callable[[], None]:
        """Returns a call that takes the pass in progress back to its present layer, to run that again."""
        tree = cls._current.get(None)
        return partial(setattr, tree, "_layers", tree._layers) if tree else lambda: None

    def remember(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        self._layers += 1
        return self._memory(self._layers - 1, keys, values) if self._memory else (keys, values)


class _Block(NamedTuple):
    """Some of a branch's queries, and the keys that they might see."""

    rows: range
    positions: Ids
    keys: Ids


class _Batch(NamedTuple):
    """Blocks, each padded with its own last query and last key."""

    rows: Tensor
    keys: Tensor
    # [block, 1, query, key], to add to the scores.
    mask: Tensor
    # The places among the flattened `rows` that are not padding, and the rows there.
    real: Tensor
    real_rows: Tensor


class TreeMask:
    """Stands for a mask on the way from transformers to the layers. A sliding window has one of its own."""

    def __init__(self, mask_function: MaskRule, local_size: int | None = None, **unused: Any) -> None:
        self.tree, self._rule, self._window = TreePass._current.get(), mask_function, local_size
        self._batches: list[_Batch] = []
        self._queries = np.arange(sum(len(branch.tokens) for branch in self.tree.branches))

    def for_queries(self, places: Ids) -> "TreeMask":
        """Returns the mask for a layer that is given only these sorted places of the row."""
        narrow = copy.copy(self)
        narrow._queries, narrow._batches = places, []
        return narrow

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, kernel: Kernel) -> Tensor:
        return self.attend_to(queries, *self.tree.remember(keys, values), kernel)

    def attend_to(self, queries: Tensor, keys: Tensor, values: Tensor, kernel: Kernel) -> Tensor:
        """`keys` and `values` are all that the paths point to."""
        if not self._batches:
            sizes = _CPU_SIZES if values.is_cpu else _GPU_SIZES
            self._batches = [self._pad(alike, values) for alike in _group(self._blocks(sizes.queries), sizes)]
        with torch.autocast(values.device.type, enabled=False):
            return _Attention.apply(queries, keys, values, self._batches, kernel)

    def _blocks(self, most: int) -> Iterator[_Block]:
        """A long branch is cut up, so that its early queries are spared its late keys."""
        firsts = np.cumsum([0, *(len(branch.tokens) for branch in self.tree.branches)])
        bounds = pairwise(self._queries.searchsorted(firsts).tolist())
        for branch, first, (start, stop) in zip(self.tree.branches, firsts, bounds, strict=False):
            size = _ceil_div(stop - start, _ceil_div(stop - start, most)) if stop > start else 1
            for row in range(start, stop, size):
                rows = range(row, min(row + size, stop))
                positions = self._queries[row : rows.stop] + (branch.start - first)
                seen = max(0, positions[0] - self._window + 1) if self._window else 0
                yield _Block(rows, positions, branch.path[seen : positions[-1] + 1])

    def _pad(self, blocks: list[_Block], like: Tensor) -> _Batch:
        tensor = partial(torch.as_tensor, device=like.device)
        sizes = np.array([(block.rows.start, len(block.rows), len(block.keys)) for block in blocks])
        first_rows, lengths, widths = sizes.T[..., None]
        steps, columns = np.arange(lengths.max()), np.arange(_ceil_div(widths.max(), 16) * 16)
        positions = _padded([block.positions for block in blocks], lengths, steps)
        keys = _padded([block.keys for block in blocks], widths, columns)
        # Padded keys come after every query of their block, so the model's own rule hides them.
        key_positions = positions[:, -1:] + 1 - widths + columns
        sees = self._rule(
            tensor(0), tensor(0), tensor(positions)[:, None, :, None], tensor(key_positions)[:, None, None]
        )
        mask = like.new_zeros(sees.shape).masked_fill_(~sees, torch.finfo(like.dtype).min)
        rows, real = (first_rows + np.minimum(steps, lengths - 1)).ravel(), np.flatnonzero(steps < lengths)
        return _Batch(tensor(rows), tensor(keys.ravel()), mask, tensor(real), tensor(rows[real]))


def _padded(parts: list[Ids], lengths: Ids, columns: Ids) -> Ids:
    """Returns a row for each part, which repeats its last entry."""
    return np.concatenate(parts)[lengths.cumsum()[:, None] - lengths + np.minimum(columns, lengths - 1)]


def _ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _group(blocks: Iterator[_Block], sizes: _Sizes) -> Iterator[list[_Block]]:
    """Puts blocks of like shape together."""
    alike: list[_Block] = []
    queries = keys = wanted = 0
    for block in sorted(blocks, key=lambda block: (-len(block.rows).bit_length(), -len(block.keys))):
        pairs = len(block.rows) * len(block.keys)
        padded = (len(alike) + 1) * max(queries, len(block.rows)) * max(keys, len(block.keys))
        if alike and padded > min(sizes.batch, 1.2 * (wanted + pairs) + sizes.padding):
            yield alike
            alike, queries, keys, wanted = [], 0, 0, 0
        alike.append(block)
        queries, keys, wanted = max(queries, len(block.rows)), max(keys, len(block.keys)), wanted + pairs
    yield alike


class _Attention(torch.autograd.Function):
    """Gathers again in the backward pass, because kept copies of a shared prefix would outweigh all else."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, batches: list[_Batch], kernel: Kernel
    ) -> Tensor:
        ctx.save_for_backward(queries, keys, values)
        ctx.batches, ctx.kernel = batches, kernel
        output = values.new_empty(*queries.shape[:2], values.shape[2])
        for batch in batches:
            found = kernel.forward(_gather(batch, queries, keys, values), batch.mask).flatten(0, 1)
            output.index_copy_(0, batch.real_rows, found.index_select(0, batch.real))
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values = ctx.saved_tensors
        query_sums = torch.empty_like(queries)
        # A shared key has many small terms, which bfloat16 would round away.
        key_sums, value_sums = (torch.zeros_like(each, dtype=torch.float32) for each in (keys, values))
        for batch in ctx.batches:
            wanted = upstream.new_zeros(len(batch.rows), *upstream.shape[1:])
            wanted.index_copy_(0, batch.real, upstream.index_select(0, batch.real_rows))
            found = ctx.kernel.backward(
                _gather(batch, queries, keys, values), batch.mask, wanted.unflatten(0, (len(batch.mask), -1))
            )
            by_query, by_key, by_value = (each.flatten(0, 1) for each in found)
            query_sums.index_copy_(0, batch.real_rows, by_query.index_select(0, batch.real))
            key_sums.index_add_(0, batch.keys, by_key.float())
            value_sums.index_add_(0, batch.keys, by_value.float())
        return query_sums, key_sums, value_sums, None, None


def _gather(batch: _Batch, queries: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
    """Returns the batch's queries, keys and values, each as [block, token, head, width]."""
    return [
        source.index_select(0, places).unflatten(0, (len(batch.mask), -1))
        for source, places in ((queries, batch.rows), (keys, batch.keys), (values, batch.keys))
    ]


def _choose_kernel(name: str, module: Any, options: dict[str, Any], on_cpu: bool) -> Kernel:
    if name == "sdpa" and on_cpu:
        return ProductKernel(options.get("scaling"))
    return ModelKernel(name, module, options)


def _attend(
    name: str,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: TreeMask,
    **options: Any,
) -> tuple[Tensor, None]:
    queries, keys, values = (
        each[0].transpose(0, 1).to(value.dtype).contiguous() for each in (query, key, value)
    )
    kernel = _choose_kernel(name, module, options, on_cpu=values.is_cpu)
    return attention_mask.attend(queries, keys, values, kernel)[None], None


for _name in _KERNELS:
    AttentionInterface.register(_PREFIX + _name, partial(_attend, _name))
    AttentionMaskInterface.register(_PREFIX + _name, TreeMask)
