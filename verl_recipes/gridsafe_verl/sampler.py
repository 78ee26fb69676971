"""GridSafe's own sampling, as a server that verl's agent loops call."""

import asyncio
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoConfig
from verl.workers.rollout.replica import TokenOutput

from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.models.lora import from_wrapper
from gridsafe_llm.local.policy import local_policy
from gridsafe_llm.training.learner import load_initial, with_adapter
from gridsafe_verl.job import current_job

# A batch waits until no request has come for so long.
_QUIET_SECONDS = 0.004


class _Request(NamedTuple):
    prompt: Ids
    seed: int
    answer: asyncio.Future[TokenOutput]


class Sampler:
    def __init__(self, device: str) -> None:
        env, self._settings, _ = current_job()
        model, tokenizer = load_initial(self._settings)
        self._model = (
            (with_adapter(model, self._settings) if self._settings.lora_rank else model).to(device).eval()
        )
        config = AutoConfig.from_pretrained(
            self._settings.model, trust_remote_code=self._settings.trust_remote_code
        )
        self._is_wrapped = type(config) is not type(model.config)
        self._policy = local_policy(self._model, tokenizer, self._settings, env)
        self._waiting: list[_Request] = []
        self._serving: asyncio.Task[None] | None = None

    async def generate(
        self, prompt_ids: list[int], sampling_params: dict[str, Any], **unused: Any
    ) -> TokenOutput:
        request = _Request(
            np.array(prompt_ids), sampling_params["seed"], asyncio.get_running_loop().create_future()
        )
        self._waiting.append(request)
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await request.answer

    async def _serve(self) -> None:
        size = self._settings.concurrency
        while count := len(self._waiting):
            if count < size:
                await asyncio.sleep(_QUIET_SECONDS)
                if len(self._waiting) > count:
                    continue
            batch, self._waiting = self._waiting[:size], self._waiting[size:]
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
            self._policy.release()
        rngs = [np.random.default_rng(request.seed) for request in batch]
        replies = self._policy.write([request.prompt for request in batch], rngs)
        answer_ids = self._policy.chat.answer_ids
        return [
            TokenOutput(
                token_ids=[answer_ids[pick] if answer_ids else pick for pick in reply.picks],
                log_probs=reply.log_probs,
                stop_reason="completed",
            )
            for reply in replies
        ]

    @torch.no_grad()
    def _copy(self, weights: dict[str, np.ndarray]) -> None:
        # A bundle of a wrapper's weights may hold only those of its vision tower.
        for name, array in (from_wrapper(self._model, weights) if self._is_wrapped else weights).items():
            self._model.get_parameter(name).copy_(torch.tensor(array))

    async def load(self, weights: dict[str, np.ndarray]) -> None:
        self._copy(weights)
        await self.sleep()

    async def sleep(self) -> None:
        self._policy.release()
        torch.cuda.empty_cache()
