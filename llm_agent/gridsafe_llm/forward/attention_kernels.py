"""Attention over an ordinary padded batch, with a backward pass that needs only its inputs.

Queries, keys, values and outputs are [block, token, head, width]. A mask is [block, 1, query, key], and is
added to the scores.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface

from gridsafe_llm.forward.linear import emulates_bfloat16


class ModelKernel(NamedTuple):
    """The kernel that the model would call, with whatever is special about it, such as a cap on scores."""

    name: str
    module: Any
    options: dict[str, Any]

    def forward(self, inputs: Sequence[Tensor], mask: Tensor) -> Tensor:
        own = sys.modules[type(self.module).__module__]
        kernel = own.eager_attention_forward if self.name == "eager" else AttentionInterface()[self.name]
        return kernel(self.module, *(each.transpose(1, 2) for each in inputs), mask, **self.options)[0]

    def backward(self, inputs: Sequence[Tensor], mask: Tensor, upstream: Tensor) -> Sequence[Any]:
        inputs = [each.detach().requires_grad_() for each in inputs]
        with torch.enable_grad():
            # Not `autograd.grad`: a kernel may have weights of its own, such as attention sinks.
            self.forward(inputs, mask).backward(upstream)
        return [each.grad for each in inputs]


class ProductKernel(NamedTuple):
    """Plain attention as matrix products, which on a CPU are faster than torch's fused kernel."""

    # Of the scores. None stands for the usual one over the root of the width.
    scaling: float | None

    def forward(self, inputs: Sequence[Tensor], mask: Tensor) -> Tensor:
        queries, keys, values = self._by_head(inputs)
        return _by_token(self._weights(queries, keys, mask) @ values, mask.shape[2]).to(mask.dtype)

    def backward(self, inputs: Sequence[Tensor], mask: Tensor, upstream: Tensor) -> Sequence[Tensor]:
        queries, keys, values, upstream = self._by_head([*inputs, upstream])
        weights = self._weights(queries, keys, mask)
        by_score = torch._softmax_backward_data(upstream @ values.mT, weights, -1, weights.dtype)
        return (
            _by_token((by_score @ keys).mul_(self._scale(keys)), mask.shape[2]).to(mask.dtype),
            (by_score.mT @ queries).transpose(1, 2),
            (weights.mT @ upstream).transpose(1, 2),
        )

    def _scale(self, keys: Tensor) -> float:
        return self.scaling or keys.shape[3] ** -0.5

    def _by_head(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The query heads that share a key head become one matrix."""
        queries, *others = (each.float() if emulates_bfloat16(each) else each for each in tensors)
        blocks, _, key_heads, _ = others[0].shape
        return [
            each.transpose(1, 2).contiguous().view(blocks, key_heads, -1, each.shape[3])
            for each in (queries * self._scale(queries), *others)
        ]

    @staticmethod
    def _weights(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        scores = queries @ keys.mT
        scores.view(len(mask), -1, *mask.shape[2:]).add_(mask)
        return scores.softmax(-1)


def _by_token(by_head: Tensor, tokens: int) -> Tensor:
    return by_head.view(len(by_head), -1, tokens, by_head.shape[3]).transpose(1, 2)


Kernel = ModelKernel | ProductKernel
