"""A model's residual stream. Layer L is `hidden_states[L]`: what block L reads, or last the output layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridsafe import GridSafeError, InputError
from gridsafe_llm.forward.reader import Reader
from gridsafe_llm.models.loading import find_blocks
from gridsafe_llm.models.memory import out_of_memory
from gridsafe_llm.tokens.encoder import Ids

Floats = NDArray[np.floating[Any]]
# The paper compares at layer 23 of 36.
_DEFAULT_DEPTH = 23 / 36


class _Enough(Exception):
    """Ends a pass at the last layer that is wanted."""


class Layers:
    def __init__(self, model: Any, dtype: str) -> None:
        self._model, self._dtype = model, dtype
        self.depth: int = model.config.get_text_config().num_hidden_layers
        if not (blocks := find_blocks(model)):
            raise InputError(f"Cannot find the {self.depth} blocks of {type(model).__name__}.")
        self._consumers = [*blocks, model.get_output_embeddings()]
        self._reader = Reader(model, dtype)

    def choose(self, layer: int | None) -> int:
        if layer is None:
            return round(_DEFAULT_DEPTH * self.depth)
        if not 0 <= layer <= self.depth:
            raise InputError(f"layer={layer} is out of range: this model has layers 0 to {self.depth}.")
        return layer

    @contextmanager
    def changing(self, layer: int, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Within this context, the model goes on from `change(hidden)` at that layer, in its own dtype."""

        def hook(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            hidden = args[0] if args else kwargs["hidden_states"]
            if hidden.ndim != 3:
                raise InputError(f"{type(module).__name__} takes more than one vector for each token.")
            changed = change(hidden)
            return ((changed, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": changed})

        with (
            self._consumers[layer].register_forward_pre_hook(hook, with_kwargs=True),
            torch.autocast(self._model.device.type, torch.bfloat16, enabled=self._dtype == "bfloat16"),
        ):
            yield

    @torch.no_grad()
    def read(self, prompts: Sequence[Ids], layers: Sequence[int]) -> Floats:
        """Returns activations by [prompt, layer, width], at each prompt's last token."""
        (batch,) = self._reader.batches(prompts, [[len(prompt) - 1] for prompt in prompts])
        found: dict[int, Tensor] = {}

        def note(layer: int, hidden: Tensor) -> Tensor:
            found[layer] = hidden[batch.rows, batch.columns].float()
            if layer == max(layers):
                raise _Enough
            return hidden

        lack = out_of_memory("reading prompts", "Lower micro_batch_tokens.")
        with ExitStack() as hooks, suppress(_Enough), lack:
            for layer in layers:
                hooks.enter_context(self.changing(layer, partial(note, layer)))
            self._reader.run(batch)
        if len({hidden.shape for hidden in found.values()}) > 1:
            raise InputError("This model's layers differ in width, so they cannot be compared.")
        stacked = torch.stack([found[layer] for layer in layers], 1)
        if not stacked.isfinite().all():
            raise GridSafeError("The model's activations are NaN or infinite.")
        return stacked.cpu().numpy()
