"""A local model playing one env. Any number of policies can share a model."""

from collections.abc import Sequence
from typing import Any

from gridsafe import EnvSpec, InputError
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.models.hashes import describe_model
from gridsafe_llm.settings import PolicySettings
from gridsafe_llm.text.policy import Question
from gridsafe_llm.tokens.chat import ALWAYS_REASONS
from gridsafe_llm.tokens.policy import SampledReply, TokenizedPolicy


class LocalPolicy(TokenizedPolicy):
    def __init__(self, model: LocalModel, settings: PolicySettings, env: EnvSpec) -> None:
        config = getattr(model.module, "generation_config", None)
        settings = settings.part(PolicySettings).replace(dtype=model.dtype)
        super().__init__(model.tokenizer, config, model.context, settings, env)
        self.model, self.answer_model = model, model.answering(self.sampling.answer_ids)
        if not self.writes_freely and model.reasons_first:
            raise InputError(ALWAYS_REASONS)

    def answer(self, questions: Sequence[Question]) -> list[SampledReply]:
        prompts, rngs = self.prompts(questions), [question.episode.rng for question in questions]
        return list(map(self.reply, prompts, self.model.generate(prompts, rngs, self.sampling)))

    def release(self) -> None:
        self.model.release()

    def describe(self) -> dict[str, Any]:
        return super().describe() | describe_model(self.model.module)
