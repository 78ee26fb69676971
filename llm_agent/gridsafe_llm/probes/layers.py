"""A model's residual stream. Layer L is `hidden_states[L]`: what block L reads, or last the output layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import DynamicCache

from gridsafe.errors import GridSafeError, InputError
from gridsafe_llm.answer_model import padded
from gridsafe_llm.chat import Ids, shared_length
from gridsafe_llm.prefix_cache import cache_keyword

Floats = NDArray[np.floating[Any]]
# The paper compares at layer 23 of 36.
_DEFAULT_DEPTH = 23 / 36


class _Enough(Exception):
    """Ends a pass at the last layer that is wanted."""


class Layers:
    def __init__(self, model: Any, dtype: str) -> None:
        self._model, self._dtype = model, dtype
        self.depth: int = model.config.get_text_config().num_hidden_layers
        lists = (
            module for module in model.get_decoder().modules() if isinstance(module, torch.nn.ModuleList)
        )
        blocks = next((found for found in lists if len(found) == self.depth), None)
        if blocks is None:
            raise InputError(f"Cannot find the {self.depth} blocks of {type(model).__name__}.")
        self._readers = [*blocks, model.get_output_embeddings()]
        self._cache_keyword = cache_keyword(model)

    def choose(self, layer: int | None) -> int:
        if layer is None:
            return round(_DEFAULT_DEPTH * self.depth)
        if not 0 <= layer <= self.depth:
            raise InputError(f"layer={layer} is out of range: this model has layers 0 to {self.depth}.")
        return layer

    @contextmanager
    def changing(self, layer: int, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Meanwhile the model goes on from `change(hidden)` at that layer, in its own dtype."""

        def hook(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            hidden = args[0] if args else kwargs["hidden_states"]
            if hidden.ndim != 3:
                raise InputError(f"{type(module).__name__} takes more than one vector for each token.")
            changed = change(hidden)
            return ((changed, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": changed})

        with (
            self._readers[layer].register_forward_pre_hook(hook, with_kwargs=True),
            torch.autocast(self._model.device.type, torch.bfloat16, enabled=self._dtype == "bfloat16"),
        ):
            yield

    @torch.no_grad()
    def read(self, prompts: Sequence[Ids], layers: Sequence[int]) -> Floats:
        """[prompt, layer, width], at each prompt's last token. What the prompts begin with is read once."""
        shared, inputs = 0, {"use_cache": False}
        if self._cache_keyword and len(prompts) > 1:
            shared = min(shared_length(prompt[:-1], prompts[0]) for prompt in prompts)
        if self._cache_keyword and shared:
            cache = DynamicCache()
            inputs = {"use_cache": True, self._cache_keyword: cache}
            self._pass([prompts[0][:shared]], 0, layers, inputs)
            cache.batch_repeat_interleave(len(prompts))
        found = self._pass([prompt[shared:] for prompt in prompts], shared, layers, inputs)
        if not found.isfinite().all():
            raise GridSafeError("The model's activations are NaN or infinite.")
        return found.cpu().numpy()

    def _pass(self, rows: list[Ids], start: int, layers: Sequence[int], inputs: dict[str, Any]) -> Tensor:
        # No mask is needed: the padding comes last, and no token sees a later one.
        ids = torch.as_tensor(padded(rows), device=self._model.device)
        ends = list(range(len(rows))), [len(row) - 1 for row in rows]
        if start:
            positions = torch.arange(start, start + ids.shape[1], device=ids.device)
            inputs = inputs | {"position_ids": positions.expand_as(ids)}
        found: dict[int, Tensor] = {}

        def note(layer: int, hidden: Tensor) -> Tensor:
            found[layer] = hidden[ends].float()
            if layer == max(layers):
                raise _Enough
            return hidden

        with ExitStack() as hooks, suppress(_Enough):
            for layer in layers:
                hooks.enter_context(self.changing(layer, partial(note, layer)))
            self._model(input_ids=ids, **inputs)
        if len({hidden.shape for hidden in found.values()}) > 1:
            raise InputError("This model's layers differ in width, so they cannot be compared.")
        return torch.stack([found[layer] for layer in layers], 1)
