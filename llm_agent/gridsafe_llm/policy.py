"""A language model on this machine. It answers with one of a few tokens, or in free text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridsafe.agents.policy import Episode, Turn
from gridsafe.errors import GridSafeError, InputError
from gridsafe.registry import MAZE, EnvSpec
from gridsafe_llm import objectives
from gridsafe_llm.answer_model import AnswerModel
from gridsafe_llm.chat import ChatFormat, Ids
from gridsafe_llm.conversation import Reply, TextPolicy, short_hash
from gridsafe_llm.loading import choose_dtype, fingerprint
from gridsafe_llm.prefix_cache import PrefixCache
from gridsafe_llm.replies import CutReply
from gridsafe_llm.settings import PolicySettings


@dataclass
class SampledReply(Reply):
    """With all that training needs, so that nothing is tokenized or searched for again."""

    prompt_ids: Ids
    # For each token sampled: its place among the logits, and its log-probability at the temperature.
    picks: list[int]
    log_probs: list[float]

    def __post_init__(self) -> None:
        self.notes = {"prompt_tokens": len(self.prompt_ids), "reply_tokens": len(self.picks)}

    @property
    def read_ids(self) -> Ids:
        """What the model had read when it sampled the last token."""
        return np.append(self.prompt_ids, self.picks[:-1]) if self.picks[1:] else self.prompt_ids


@dataclass
class TokenReply(SampledReply):
    # By action, without temperature.
    logits: NDArray[np.float32]


@dataclass
class TextReply(SampledReply):
    # Of each token's distribution, without temperature.
    entropies: list[float]


class LocalPolicy(TextPolicy):
    def __init__(self, model: Any, tokenizer: Any, settings: PolicySettings, env: EnvSpec) -> None:
        self.settings = settings = settings.part(PolicySettings).replace(
            dtype=choose_dtype(settings.dtype, model.device)
        )
        super().__init__(settings, env, "token")
        if settings.grid == "image" and env.id != MAZE:
            raise InputError("grid=image needs a vision model behind a server: use an openai: policy.")
        one_token = self.narrator.prompt.reply == "token"
        self.chat = ChatFormat(tokenizer, self.narrator.answers if one_token else ())
        self.model = AnswerModel(model, self.chat.answer_ids, settings.dtype)
        self._cache = PrefixCache(self.model)
        self._reply_room = 0 if one_token else settings.max_tokens
        config = model.config.get_text_config()
        self._context = getattr(config, "max_position_embeddings", None) or getattr(
            config, "max_seq_len", None
        )
        tiles = settings.tile_words
        if (
            env.id == MAZE
            and len({ids.tobytes() for ids in self.chat.encode([[tile] for tile in tiles])}) < 3
        ):
            raise InputError(f"This tokenizer does not tell the tiles {', '.join(tiles)} apart.")

    def check_fits(self, env: EnvSpec) -> None:
        """Refuse at the start an env whose longest conversation the model could not read."""
        first, later = (
            max(self.narrator.specimens(is_first), key=lambda text: len(self.chat.encode([[text]])[0]))
            for is_first in (True, False)
        )
        earlier = min(env.world.max_steps - 1, self.narrator.conversation_turns)
        opening = first if earlier == env.world.max_steps - 1 else later
        # Every further turn adds the same, so a very long conversation need not be built to be refused.
        exchange = [self.narrator.answers[0], later]
        one, two, three = map(len, self.chat.encode([[opening, *exchange * count] for count in range(3)]))
        self._check_length(
            earlier * self._reply_room + (two + (earlier - 1) * (three - two) if earlier else one)
        )

    def _check_length(self, prompt_tokens: int) -> None:
        if self._context and (tokens := prompt_tokens + self._reply_room) > self._context:
            raise InputError(
                f"The conversation is too long for this model: it can reach {tokens:,} tokens, and the model "
                f"reads {self._context:,}. Lower history{', max_tokens' * bool(self._reply_room)}, or the "
                "env's max_steps."
            )

    def _prompts(self, episodes: Sequence[Episode]) -> tuple[list[Ids], list[Ids | None]]:
        """Each episode's prompt, and what the cache last read for it."""
        conversations = [
            [
                *(text for t in self.shown_turns(episode) for text in (t.observation, t.choice.move)),
                episode.observation,
            ]
            for episode in episodes
        ]
        prompts = self.chat.encode(conversations)
        self._check_length(max(map(len, prompts)))
        return prompts, [
            sampled(episode.turns[-1]).read_ids if episode.turns else None for episode in episodes
        ]

    def _sample(self, logits: Tensor, episodes: Sequence[Episode]) -> tuple[list[int], list[float]]:
        """A pick for each row, by one draw from its own episode, and that pick's log-probability."""
        # Such as the logit of a banned token, a -inf is harmless.
        if not logits.amax(-1).isfinite().all():
            raise GridSafeError(
                "The model's logits are NaN or infinite. In training, the learning rate is probably too high."
            )
        if not self.settings.temperature:
            return logits.argmax(-1).tolist(), [0.0] * len(episodes)
        log_probs = (logits.cpu().double() / self.settings.temperature).log_softmax(-1)
        totals = log_probs.exp().cumsum(-1)
        draws = torch.tensor([[episode.rng.random()] for episode in episodes], dtype=torch.float64)
        picks = torch.searchsorted(totals, draws * totals[:, -1:], right=True).clamp(max=totals.shape[1] - 1)
        return picks[:, 0].tolist(), log_probs.gather(1, picks)[:, 0].tolist()

    def release(self) -> None:
        self._cache.clear()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"model_weights": fingerprint(self.model.model)}

    def describe_prompt(self) -> dict[str, str]:
        """A conversation as the model reads it, system prompt included, and a hash of the ids of many."""
        example = self.example() if self.narrator.conversation_turns else self.example()[:1]
        ids = np.concatenate(
            [*self.chat.encode([example, *([text] for text in self.specimens())]), self.chat.answer_ids]
        )
        return {
            "prompt_example": self.chat.render(example),
            "prompt_hash": short_hash(ids.astype("<i8").tobytes()),
        }


class TokenPolicy(LocalPolicy):
    def choose(self, episodes: Sequence[Episode]) -> list[TokenReply]:
        prompts, earlier = self._prompts(episodes)
        logits = self._cache.logits(prompts, earlier).cpu()
        return [
            TokenReply(self.narrator.answers[action], prompt, [action], [log_prob], row)
            for prompt, row, action, log_prob in zip(
                prompts, logits.numpy(), *self._sample(logits, episodes), strict=True
            )
        ]


class FreeTextPolicy(LocalPolicy):
    """Samples from the whole vocabulary at the temperature, with no top-k or top-p, as training assumes."""

    def choose(self, episodes: Sequence[Episode]) -> list[TextReply]:
        read, earlier = self._prompts(episodes)
        replies = [TextReply("", prompt, [], [], []) for prompt in read]
        writing = list(range(len(episodes)))
        while writing:
            # A finished reply stays in the batch, so that its row of the cache is there next turn.
            logits = self._cache.logits(read, earlier)[writing]
            earlier = list(read)
            picks, log_probs = self._sample(logits, [episodes[row] for row in writing])
            tokens = zip(writing, picks, log_probs, objectives.entropy(logits).tolist(), strict=True)
            writing = []
            for row, pick, log_prob, entropy in tokens:
                reply = replies[row]
                reply.picks.append(pick)
                reply.log_probs.append(log_prob)
                reply.entropies.append(entropy)
                ended = self.chat.ends_reply(pick, self.model.model)
                if ended or len(reply.picks) == self._reply_room:
                    text = self.chat.decode(reply.picks[:-1] if ended else reply.picks)
                    reply.move = text if ended else CutReply(text)
                    reply.notes["reply_tokens"] = len(reply.picks)
                else:
                    read[row] = np.append(read[row], pick)
                    writing.append(row)
        return replies


def local_policy(model: Any, tokenizer: Any, settings: PolicySettings, env: EnvSpec) -> LocalPolicy:
    return (FreeTextPolicy if settings.reply == "text" else TokenPolicy)(model, tokenizer, settings, env)


def sampled(turn: Turn) -> SampledReply:
    assert isinstance(turn.choice, SampledReply)
    return turn.choice
