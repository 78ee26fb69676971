"""The last block's output is needed only where logits are. Other tokens give it just keys and values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from gridsafe_llm.forward.attention_kernels import Kernel
from gridsafe_llm.forward.tree_attention import TreeMask
from gridsafe_llm.tokens.encoder import Ids


class _Interrupt(Exception):
    """Ends the block's first run, and carries its mask, keys and values out."""


class _Interrupting(NamedTuple):
    mask: TreeMask

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, kernel: Kernel) -> Tensor:
        raise _Interrupt(self.mask, *self.mask.tree.remember(keys, values))


class _Resuming(NamedTuple):
    mask: TreeMask
    keys: Tensor
    values: Tensor

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, kernel: Kernel) -> Tensor:
        return self.mask.attend_to(queries, self.keys, self.values, kernel)


def forward_at(forward: Callable[..., Any], wanted: Ids, tokens: int, *args: Any, **kwargs: Any) -> Any:
    """Returns a block's output at the `wanted` places of its row of `tokens`, which are sorted and distinct.

    The block runs on the whole row as far as its attention, and then again on those places alone.
    """

    def run(change: Callable[[Any], Any]) -> Any:
        changed_args, changed_kwargs = tree_map(change, (args, kwargs))
        return forward(*changed_args, **changed_kwargs)

    try:
        run(lambda value: _Interrupting(value) if isinstance(value, TreeMask) else value)
    except _Interrupt as interrupt:
        mask, keys, values = interrupt.args
    else:
        raise ValueError("This block did not attend over the tree.")

    def narrow(value: Any) -> Any:
        if isinstance(value, Tensor) and value.shape[:2] == (1, tokens):
            return value.index_select(1, torch.as_tensor(wanted, device=value.device))
        return _Resuming(mask.for_queries(wanted), keys, values) if value is mask else value

    return run(narrow)
