"""Free replies to single questions, with or without a vector added."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, TopPLogitsWarper

from gridsafe import InputError
from gridsafe_llm.forward.batches import left_padded
from gridsafe_llm.local.sampling import sample
from gridsafe_llm.models.loading import context_length, unwrapped
from gridsafe_llm.models.memory import out_of_memory
from gridsafe_llm.probes.layers import Floats, Layers
from gridsafe_llm.tokens.chat import QuestionFormat


class SteeringVector(NamedTuple):
    """A vector to add at one layer, on the assistant's header and on every token written."""

    layers: Layers
    layer: int
    vector: Floats


class Writer:
    def __init__(
        self, model: Any, chat: QuestionFormat, max_tokens: int, temperature: float = 0, top_p: float = 1
    ) -> None:
        self._model, self._chat, self._max_tokens = model, chat, max_tokens
        self._temperature, self._nucleus = temperature, TopPLogitsWarper(top_p)
        chat.require_no_reasoning()
        plain = unwrapped(model)
        self._stop_ids = chat.stop_ids(plain.generation_config)
        # In place of the model's own, whose top-k or repetition penalty would apply unasked.
        plain.generation_config = GenerationConfig(
            max_new_tokens=max_tokens,
            eos_token_id=sorted(self._stop_ids) or None,
            pad_token_id=min(self._stop_ids, default=0),
            use_cache=True,
        )

    @torch.no_grad()
    def write(
        self, questions: Sequence[str], rngs: Sequence[Generator], steering: SteeringVector | None = None
    ) -> list[str]:
        (ids, mask), device = left_padded(self._chat.ask(questions)), self._model.device
        width = ids.shape[1]
        if (context := context_length(self._model)) and width + self._max_tokens > context:
            raise InputError(
                f"A question of {width:,} tokens and a reply of {self._max_tokens:,} are more than the "
                f"{context:,} that this model reads."
            )
        headers = torch.tensor(
            [[self._chat.header_length(question)] for question in questions], device=device
        )

        def steered(hidden: Tensor) -> Tensor:
            assert steering
            # Counted from the end, this also covers each later pass, which has one token.
            where = torch.arange(hidden.shape[1], 0, -1, device=device) <= headers
            return hidden + where[..., None] * torch.as_tensor(steering.vector).to(hidden)

        def draw(read: Tensor, logits: Tensor) -> Tensor:
            if self._temperature:
                logits = self._nucleus(read, logits / self._temperature)
            picks, _ = sample(logits, float(self._temperature > 0), rngs)
            return torch.nn.functional.one_hot(read.new_tensor(picks), logits.shape[1]).to(logits)

        with (
            steering.layers.changing(steering.layer, steered) if steering else nullcontext(),
            out_of_memory("writing replies", "Lower concurrency or max_tokens."),
        ):
            written = self._model.generate(
                input_ids=torch.as_tensor(ids, device=device),
                attention_mask=torch.as_tensor(mask, device=device),
                logits_processor=LogitsProcessorList([draw]),
            )
        return [self._decode(row) for row in written[:, width:].tolist()]

    def _decode(self, ids: list[int]) -> str:
        end = next((place for place, token in enumerate(ids) if token in self._stop_ids), len(ids))
        return str(self._chat.decode(ids[: end + 1], self._stop_ids)[0])
