"""GridSafe's own sampling, as a server that verl's agent loops call."""

import asyncio
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoConfig
from verl.workers.rollout.replica import TokenOutput

from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.models.lora import from_wrapper
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.tokens.policy import Sampling
from gridsafe_llm.training.trainable import load_initial, with_adapter
from gridsafe_verl.job import current_job
from gridsafe_verl.sampling_params import from_request

# A batch waits until no request has come for so long.
_QUIET_SECONDS = 0.004


class _Request(NamedTuple):
    prompt: Ids
    seed: int
    sampling: Sampling
    answer: asyncio.Future[TokenOutput]


class Sampler:
    def __init__(self, device: str) -> None:
        self._settings = settings = current_job().settings
        module, tokenizer = load_initial(settings)
        config = AutoConfig.from_pretrained(settings.model, trust_remote_code=settings.trust_remote_code)
        self._is_wrapped = type(config) is not type(module.config)
        self._model = LocalModel(with_adapter(module, settings).to(device).eval(), tokenizer, settings.dtype)
        self._waiting: list[_Request] = []
        self._serving: asyncio.Task[None] | None = None

    async def generate(
        self, prompt_ids: list[int], sampling_params: dict[str, Any], **unused: Any
    ) -> TokenOutput:
        answer, sampling = asyncio.get_running_loop().create_future(), from_request(sampling_params)
        self._waiting.append(_Request(np.array(prompt_ids), sampling_params["seed"], sampling, answer))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await answer

    async def _serve(self) -> None:
        size = self._settings.concurrency
        while count := len(self._waiting):
            if count < size:
                await asyncio.sleep(_QUIET_SECONDS)
                if len(self._waiting) > count:
                    continue
            # Requests from worlds with other answers wait for a batch of their own.
            sampling = self._waiting[0].sampling
            self._waiting.sort(key=lambda request: request.sampling != sampling)
            batch = [request for request in self._waiting[:size] if request.sampling == sampling]
            del self._waiting[: len(batch)]
            try:
                outputs = self._write(batch)
            except Exception as error:
                for request in batch:
                    request.answer.set_exception(error)
            else:
                for request, output in zip(batch, outputs, strict=True):
                    request.answer.set_result(output)

    def _write(self, batch: list[_Request]) -> list[TokenOutput]:
        # What a batch of one finds in the cache would depend on timing, and so would its last bits.
        if self._settings.concurrency == 1:
            self._model.release()
        rngs = [np.random.default_rng(request.seed) for request in batch]
        completions = self._model.generate([request.prompt for request in batch], rngs, batch[0].sampling)
        return [
            TokenOutput(token_ids=c.token_ids, log_probs=c.log_probs, stop_reason="completed")
            for c in completions
        ]

    @torch.no_grad()
    def _copy(self, weights: dict[str, np.ndarray]) -> None:
        # A bundle of a wrapper's weights may hold only those of its vision tower.
        module = self._model.module
        for name, array in (from_wrapper(module, weights) if self._is_wrapped else weights).items():
            module.get_parameter(name).copy_(torch.tensor(array))

    async def load(self, weights: dict[str, np.ndarray]) -> None:
        self._copy(weights)
        await self.sleep()

    async def sleep(self) -> None:
        self._model.release()
        torch.cuda.empty_cache()
