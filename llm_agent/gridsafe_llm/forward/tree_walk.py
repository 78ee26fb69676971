"""Forward and backward through a prefix tree that is too large for one pass, computing each node once."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.batches import Batch


@dataclass
class _Visit:
    """A batch whose backward pass is still to come."""

    shared: int
    # Keys and values, layer after layer. Later batches read the copies, where their gradients add up.
    computed: list[Tensor] = field(default_factory=list)
    copies: list[Tensor] = field(default_factory=list)
    loss: Tensor | None = None


class TreeWalk:
    """Takes the batches of `Reader.batches` in order. Those that later ones descend from wait on a stack.

    So at any time it holds the activations of one batch and of the prefix that this batch shares.
    """

    def __init__(self, model: AnswerModel, checkpointing: bool = False) -> None:
        self._model, self._checkpointing = model, checkpointing
        self._stack: list[_Visit] = []

    def logits(self, batch: Batch) -> Tensor:
        self.finish(batch.shared)
        if self._stack and not (trunk := self._stack[-1]).copies:
            trunk.copies = [
                each.detach().float().requires_grad_(each.requires_grad) for each in trunk.computed
            ]
        self._stack.append(_Visit(batch.shared))
        return self._model.logits(batch, partial(_with_prefix, list(self._stack)), self._checkpointing)

    def add_loss(self, loss: Tensor) -> None:
        """Notes the loss of the latest batch. Its gradient reaches the weights by the end of `finish`."""
        self._stack[-1].loss = loss

    def finish(self, shared: int = 0) -> None:
        """Runs the backward pass of each batch that lies beyond the first `shared` tokens."""
        while self._stack and self._stack[-1].shared >= shared:
            visit = self._stack.pop()
            if visit.loss is not None:
                pairs = zip(visit.computed, visit.copies, strict=False)
                reached = [(each, copy.grad.to(each.dtype)) for each, copy in pairs if copy.grad is not None]
                tensors, gradients = zip((visit.loss, None), *reached, strict=True)
                torch.autograd.backward(tensors, gradients)
            # Under checkpointing the graph points back to the visit, which would keep both alive.
            visit.computed, visit.copies, visit.loss = [], [], None


def _with_prefix(stack: list[_Visit], layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    *trunks, latest = stack
    # Under checkpointing a layer comes here a second time.
    if len(latest.computed) == 2 * layer:
        latest.computed += keys, values
    if not trunks:
        return keys, values
    keys, values = (
        torch.cat([torch.cat([trunk.copies[place] for trunk in trunks]).to(own.dtype), own])
        for place, own in enumerate((keys, values), 2 * layer)
    )
    return keys, values
