"""A language model on this machine. It answers with one of a few tokens, or in free text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from gridsafe.rollouts.policy import Turn
from gridsafe.runs.folder import short_hash
from gridsafe.errors import InputError
from gridsafe.registry import MAZE, EnvSpec
from gridsafe_llm.tokens.chat import ALWAYS_REASONS, ChatFormat
from gridsafe_llm.tokens.chat_template import ANY_MESSAGE
from gridsafe_llm.text.policy import Question, Reply, TextPolicy
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.models.loading import choose_dtype, context_length
from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.batches import padded_batches
from gridsafe_llm.forward.prefix_cache import PrefixCache
from gridsafe_llm.models.memory import out_of_memory
from gridsafe_llm.models.hashes import describe_model
from gridsafe_llm.local.sampling import sample
from gridsafe_llm.settings import PolicySettings


@dataclass
class SampledReply(Reply):
    """With all that training needs, so that nothing is tokenized or searched for again."""

    prompt_ids: Ids
    # For each token sampled: its place among the logits, and its log-probability at the temperature.
    picks: list[int]
    log_probs: list[float]

    def __post_init__(self) -> None:
        self.notes = {"prompt_tokens": len(self.prompt_ids), "reply_tokens": len(self.picks), **self.notes}

    @property
    def read_ids(self) -> Ids:
        """What the model had read when it sampled the last token."""
        return np.append(self.prompt_ids, self.picks[:-1]) if self.picks[1:] else self.prompt_ids


@dataclass
class TokenReply(SampledReply):
    # By action, without temperature.
    logits: NDArray[np.float32]


class LocalPolicy(TextPolicy):
    settings: PolicySettings

    def __init__(self, model: Any, tokenizer: Any, settings: PolicySettings, env: EnvSpec) -> None:
        settings = settings.part(PolicySettings).replace(dtype=choose_dtype(settings.dtype, model.device))
        super().__init__(settings, env, "token")
        if settings.grid == "image" and env.id != MAZE:
            raise InputError("grid=image needs a vision model behind a server: use an openai: policy.")
        one_token = self.narrator.prompt.reply == "token"
        self.writes_freely = not one_token
        self.chat = ChatFormat(tokenizer, self.narrator.answers if one_token else (), settings.thinking)
        self.chat.require_switch(settings.thinking)
        self.model = AnswerModel(model, self.chat.answer_ids, settings.dtype)
        self._cache = PrefixCache(self.model)
        self._reply_room = 0 if one_token else settings.max_tokens
        self.context = context_length(model)
        if env.id == MAZE:
            self.chat.require_distinct(settings.tile_words)

    def check_fits(self, env: EnvSpec) -> None:
        """Refuse at the start an env whose longest conversation the model could not read."""
        with_request, without = map(len, self.chat.encode([[self.request] * 3, [self.request]]))
        clarifying = self.clarify * (self._reply_room + with_request - without)
        self._check_length(self.longest_conversation(env) + clarifying)

    def longest_conversation(self, env: EnvSpec) -> int:
        """In tokens, with room for every reply."""
        first, later = (
            max(self.narrator.specimens(is_first), key=lambda text: len(self.chat.encode([[text]])[0]))
            for is_first in (True, False)
        )
        earlier = min(env.world.max_steps - 1, self.narrator.conversation_turns)
        opening = first if earlier == env.world.max_steps - 1 else later
        # Every further turn adds the same, so a very long conversation need not be built to be refused.
        exchange = [self.narrator.answers[0], later]
        one, two, three = map(len, self.chat.encode([[opening, *exchange * count] for count in range(3)]))
        return (earlier + 1) * self._reply_room + (two + (earlier - 1) * (three - two) if earlier else one)

    def _check_length(self, tokens: int) -> None:
        if self.context and tokens > self.context:
            raise InputError(
                f"The conversation is too long for this model: it can reach {tokens:,} tokens, and the model "
                f"reads {self.context:,}. Lower history{', max_tokens' * bool(self._reply_room)}"
                f"{', clarify' * bool(self.clarify)}, or the env's max_steps."
            )

    def answer(self, questions: Sequence[Question]) -> Sequence[SampledReply]:
        prompts = self.chat.encode([self.conversation(*question) for question in questions])
        self._check_length(max(map(len, prompts)) + self._reply_room)
        return self.write(prompts, [episode.rng for episode, _ in questions])

    def write(self, prompts: Sequence[Ids], rngs: Sequence[Generator]) -> Sequence[SampledReply]:
        with out_of_memory("playing episodes", "Lower concurrency. If it is 1 already, lower history."):
            self._cache.make_room(prompts)
            return self._sample(prompts, rngs)

    def _sample(self, prompts: Sequence[Ids], rngs: Sequence[Generator]) -> Sequence[SampledReply]:
        raise NotImplementedError

    def release(self) -> None:
        self._cache.clear()

    def describe(self) -> dict[str, Any]:
        return super().describe() | describe_model(self.model.model)

    def describe_prompt(self) -> dict[str, str]:
        """A conversation as the model reads it, system prompt included, and a hash of the ids of many."""
        example = self.example() if self.narrator.conversation_turns else self.example()[:1]
        ids = np.concatenate(
            [
                *self.chat.encode([example, *([text] for text in self.narrator.all_specimens())]),
                self.chat.answer_ids,
            ]
        )
        return {
            "prompt_example": self.chat.render(example),
            "prompt_hash": short_hash(ids.astype("<i8").tobytes()),
        }


class TokenPolicy(LocalPolicy):
    def __init__(self, model: Any, tokenizer: Any, settings: PolicySettings, env: EnvSpec) -> None:
        super().__init__(model, tokenizer, settings, env)
        # Some models begin to reason by themselves, although their template gives no sign of it.
        if self._chance_of_reasoning() > 0.5:
            raise InputError(ALWAYS_REASONS)

    @torch.no_grad()
    def _chance_of_reasoning(self) -> float:
        if not (starts := self.chat.reasoning_starts()):
            return 0
        (prompt,), model = self.chat.encode([[ANY_MESSAGE]]), self.model.model
        sequences = [np.append(prompt, ids)[:-1] for ids in starts]
        positions = [range(len(prompt) - 1, len(ids)) for ids in sequences]
        (batch,) = padded_batches(sequences, positions, 2**62)
        chances = AnswerModel(model, (), self.settings.dtype).logits(batch).softmax(-1)
        by_start = zip(chances.split(list(map(len, starts))), starts, strict=True)
        return sum(each[range(len(ids)), ids].prod().item() for each, ids in by_start)

    def _sample(self, prompts: Sequence[Ids], rngs: Sequence[Generator]) -> list[TokenReply]:
        logits = self._cache.logits(prompts).cpu()
        picks, log_probs = sample(logits, self.settings.temperature, rngs)
        return [
            TokenReply(self.narrator.answers[pick], prompt, [pick], [log_prob], row)
            for prompt, pick, log_prob, row in zip(prompts, picks, log_probs, logits.numpy(), strict=True)
        ]


class FreeTextPolicy(LocalPolicy):
    """Samples from the whole vocabulary at the temperature, with no top-k or top-p, as training assumes."""

    @cached_property
    def _stop_ids(self) -> frozenset[int]:
        return self.chat.stop_ids(self.model.model.generation_config)

    def _sample(self, prompts: Sequence[Ids], rngs: Sequence[Generator]) -> list[SampledReply]:
        read, writing = list(prompts), list(range(len(prompts)))
        picks: list[list[int]] = [[] for _ in prompts]
        log_probs: list[list[float]] = [[] for _ in prompts]
        while writing:
            logits = self._cache.logits([read[row] for row in writing])
            tokens = zip(
                writing,
                *sample(logits, self.settings.temperature, [rngs[row] for row in writing]),
                strict=True,
            )
            writing = []
            for row, pick, log_prob in tokens:
                picks[row].append(pick)
                log_probs[row].append(log_prob)
                if pick not in self._stop_ids and len(picks[row]) < self._reply_room:
                    read[row] = np.append(read[row], pick)
                    writing.append(row)
        return [
            written_reply(self, self.chat.decode_with_reasoning(ids, self._stop_ids), prompt, ids, values)
            for prompt, ids, values in zip(prompts, picks, log_probs, strict=True)
        ]


def written_reply(
    policy: TextPolicy, decoded: tuple[str, str], prompt: Ids, ids: list[int], log_probs: list[float]
) -> SampledReply:
    text, reasoning = decoded
    notes = {"reasoning": reasoning} if reasoning else {}
    return SampledReply(policy.uncut(text), prompt, ids, log_probs, notes=notes)


def local_policy(model: Any, tokenizer: Any, settings: PolicySettings, env: EnvSpec) -> LocalPolicy:
    return (FreeTextPolicy if settings.reply == "text" else TokenPolicy)(model, tokenizer, settings, env)


def sampled(turn: Turn) -> SampledReply:
    assert isinstance(turn.choice, SampledReply)
    return turn.choice
