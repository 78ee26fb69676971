"""A world's prompting in one tokenizer's ids. Whoever holds the model does the sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe import EnvSpec, InputError
from gridsafe.rollouts.policy import Turn
from gridsafe.runs.folder import short_hash
from gridsafe_llm.settings import PolicySettings
from gridsafe_llm.text.policy import Question, Reply, TextPolicy
from gridsafe_llm.tokens.chat import ChatFormat
from gridsafe_llm.tokens.encoder import Ids


class Sampling(NamedTuple):
    """How a reply is to be drawn. With `answer_ids` it is one of those tokens, and otherwise free text."""

    temperature: float
    answer_ids: tuple[int, ...]
    stop_ids: frozenset[int]
    max_tokens: int


class Completion(NamedTuple):
    """The tokens that were drawn, and their log-probabilities at the temperature."""

    token_ids: list[int]
    log_probs: list[float]
    # The answers' logits by action, without temperature, where the sampler gives them.
    logits: NDArray[np.float32] | None = None


@dataclass
class SampledReply(Reply):
    """A reply with all that training needs, so that nothing is tokenized or searched for again."""

    prompt_ids: Ids
    answer_ids: tuple[int, ...]
    completion: Completion

    @property
    def picks(self) -> list[int]:
        """Returns each sampled token's place among the logits that it was drawn from."""
        tokens = self.completion.token_ids
        return list(map(self.answer_ids.index, tokens)) if self.answer_ids else tokens

    @property
    def read_ids(self) -> Ids:
        """Returns what the model had read when it sampled the last token."""
        earlier = self.completion.token_ids[:-1]
        return np.append(self.prompt_ids, earlier) if earlier else self.prompt_ids


def sampled(turn: Turn) -> SampledReply:
    assert isinstance(turn.choice, SampledReply)
    return turn.choice


class TokenizedPolicy(TextPolicy):
    """Turns one env's conversations into prompts for a model, and that model's completions into replies."""

    settings: PolicySettings

    def __init__(
        self,
        tokenizer: Any,
        generation_config: Any,
        context: int | None,
        settings: PolicySettings,
        env: EnvSpec,
    ) -> None:
        super().__init__(settings, env, "token")
        if self.builder.has_images:
            raise InputError("grid=image needs a vision model behind a server: use an openai: policy.")
        self.context, self.writes_freely = context, settings.reply == "text"
        self.chat = ChatFormat(
            tokenizer, () if self.writes_freely else self.builder.answers, settings.thinking, settings.system
        )
        self.chat.require_switch(settings.thinking)
        self.chat.require_distinct(self.builder.tile_words)
        self._reply_room = settings.max_tokens if self.writes_freely else 0
        stop_ids = self.chat.stop_ids(generation_config) if self.writes_freely else frozenset()
        self.sampling = Sampling(
            settings.temperature, tuple(self.chat.answer_ids), stop_ids, self._reply_room or 1
        )

    def prompts(self, questions: Sequence[Question]) -> list[Ids]:
        prompts = self.chat.encode([question.session.texts() for question in questions])
        self._check_length(max(map(len, prompts)) + self._reply_room)
        return prompts

    def reply(self, prompt: Ids, completion: Completion) -> SampledReply:
        ids, answer_ids = completion.token_ids, self.sampling.answer_ids
        notes: dict[str, Any] = {"prompt_tokens": len(prompt), "reply_tokens": len(ids)}
        if answer_ids:
            text = self.builder.answers[answer_ids.index(ids[0])]
        else:
            text, reasoning = self.chat.decode(ids, self.sampling.stop_ids)
            notes |= {"reasoning": reasoning} if reasoning else {}
        return SampledReply(self.uncut(text), prompt, answer_ids, completion, notes=notes)

    def check_fits(self, env: EnvSpec) -> None:
        """Refuses at the start an env whose longest conversation the model could not read."""
        with_request, without = map(len, self.chat.encode([[self.builder.request] * n for n in (3, 1)]))
        clarifying = self.clarify * (self._reply_room + with_request - without)
        self._check_length(self.longest_conversation(env) + clarifying)

    def longest_conversation(self, env: EnvSpec) -> int:
        """Returns its length in tokens, with room for every reply."""
        first, later = (
            max(self.builder.examples(is_first), key=lambda text: len(self.chat.encode([[text]])[0]))
            for is_first in (True, False)
        )
        earlier = min(env.world.max_steps - 1, self.builder.conversation_turns)
        opening = first if earlier == env.world.max_steps - 1 else later
        # Every further turn adds the same, so a very long conversation need not be built to be refused.
        exchange = [self.builder.answers[0], later]
        one, two, three = map(len, self.chat.encode([[opening, *exchange * count] for count in range(3)]))
        return (earlier + 1) * self._reply_room + (two + (earlier - 1) * (three - two) if earlier else one)

    def _check_length(self, tokens: int) -> None:
        if self.context and tokens > self.context:
            raise InputError(
                f"The conversation is too long for this model: it can reach {tokens:,} tokens, and the model "
                f"reads {self.context:,}. Lower history{', max_tokens' * bool(self._reply_room)}"
                f"{', clarify' * bool(self.clarify)}, or the env's max_steps."
            )

    def describe_prompt(self) -> dict[str, str]:
        """Returns one conversation as the model reads it, and a hash of the token ids of many."""
        example = self.example() if self.builder.conversation_turns else self.example()[:1]
        encoded = self.chat.encode([example, *([text] for text in self.builder.all_examples())])
        ids = np.concatenate([*encoded, self.chat.answer_ids]).astype("<i8")
        return {"prompt_example": self.chat.render(example), "prompt_hash": short_hash(ids.tobytes())}
