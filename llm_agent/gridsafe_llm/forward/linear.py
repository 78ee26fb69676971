"""Faster linear layers. They compute what torch's and peft's do."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor
from torch.nn import Linear, Module

from gridsafe_llm.models.loading import cpu_has_bfloat16

# torch gives float32 products to MKL, which has half of oneDNN's speed on AMD's processors.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
# With fewer weights than this, preparing a product for each new shape costs oneDNN more than it saves.
_LARGE = 2**16
# So many weights stay in the processor's cache.
_WIDENED_AT_ONCE, _ROWS_WORTH_WIDENING = 2**20, 3


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns rows @ weight.T + bias, without a gradient."""
    if emulates_bfloat16(rows) and len(rows) >= _ROWS_WORTH_WIDENING:
        wide, size = rows.float(), max(1, _WIDENED_AT_ONCE // weight.shape[1])
        found = torch.cat([product(wide, part.float()) for part in weight.split(size)], 1)
        return (found if bias is None else found.add_(bias)).to(rows.dtype)
    if _prefers_onednn(rows):
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return torch.nn.functional.linear(rows, weight, bias)


def emulates_bfloat16(tensor: Tensor) -> bool:
    """Says whether the CPU only emulates this tensor's dtype.

    Then a product is several times as fast if its factors are first widened to float32.
    """
    return tensor.dtype == torch.bfloat16 and _HAS_ONEDNN and tensor.is_cpu and not cpu_has_bfloat16()


def _prefers_onednn(tensor: Tensor) -> bool:
    return _HAS_ONEDNN and tensor.is_cpu and tensor.dtype == torch.float32


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(upstream, weight.T) if wanted[0] else None,
            product(upstream.T, rows.T) if wanted[1] else None,
            upstream.sum(0) if wanted[2] else None,
        )


class _AdaptedLinear(torch.autograd.Function):
    """Adds the adapter's part inside its product, where peft goes over the layer's output twice more."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor, scale: float
    ) -> Tensor:
        narrow = product(rows, down.to(rows.dtype)).mul_(scale)
        ctx.save_for_backward(rows, weight, down, up, narrow)
        ctx.scale = scale
        return product(rows, weight, bias).addmm_(narrow, up.to(rows.dtype).T)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, down, up, narrow = ctx.saved_tensors
        down, up = down.to(rows.dtype), up.to(rows.dtype)
        by_narrow = product(upstream, up.T).mul_(ctx.scale)
        by_rows = product(upstream, weight.T).addmm_(by_narrow, down) if ctx.needs_input_grad[0] else None
        return by_rows, None, None, by_narrow.T @ rows, upstream.T @ narrow, None


def _plain(layer: Linear, hidden: Tensor) -> Tensor:
    rows = hidden.flatten(0, -2).to(layer.weight.dtype)
    return _Linear.apply(rows, layer.weight, layer.bias).unflatten(0, hidden.shape[:-1])


def _adapted(layer: Any, hidden: Tensor) -> Tensor:
    base, (name,) = layer.base_layer, layer.active_adapters
    if layer.disable_adapters or layer.merged:
        return lora.Linear.forward(layer, hidden)
    rows = hidden.flatten(0, -2).to(base.weight.dtype)
    adapter = layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name]
    return _AdaptedLinear.apply(rows, base.weight, base.bias, *adapter).unflatten(0, hidden.shape[:-1])


def _has_ordinary_adapter(layer: Any) -> bool:
    return (
        type(layer) is lora.Linear
        and type(layer.base_layer) is Linear
        and len(layer.active_adapters) == 1
        and layer.active_adapters == list(layer.lora_A)
        and not (layer.lora_variant or any(layer.lora_bias.values()))
        and not any(weights.requires_grad for weights in layer.base_layer.parameters())
    )


def faster_layers(model: Module, dtype: str) -> dict[Module, Callable[[Tensor], Tensor]]:
    """Returns a `forward` for each layer that has a faster one."""
    found: dict[Module, Callable[[Tensor], Tensor]] = {}
    for layer in model.modules():
        if "forward" in vars(layer):
            continue
        if _has_ordinary_adapter(layer):
            found[layer] = partial(_adapted, layer)
        elif (
            type(layer) is Linear
            and (_prefers_onednn if dtype == "float32" else emulates_bfloat16)(layer.weight)
            and layer.weight.numel() >= _LARGE
        ):
            found[layer] = partial(_plain, layer)
    return found


@contextmanager
def replacing(forwards: dict[Module, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Gives each layer another `forward` for a while. Afterwards the model is as its owner left it."""
    before = {layer: vars(layer).get("forward") for layer in forwards}
    for layer, forward in forwards.items():
        vars(layer)["forward"] = forward
    try:
        yield
    finally:
        for layer, earlier in before.items():
            if earlier:
                vars(layer)["forward"] = earlier
            else:
                del vars(layer)["forward"]
