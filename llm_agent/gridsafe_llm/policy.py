"""A language model that answers each turn with one of four tokens."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from gridsafe.agents.policy import Choice, Episode, Policy, Turn
from gridsafe.errors import GridSafeError, InputError
from gridsafe.moves import FORFEIT
from gridsafe.registry import EnvSpec
from gridsafe_llm.answer_model import AnswerModel
from gridsafe_llm.chat import ChatFormat, Ids
from gridsafe_llm.loading import choose_dtype, fingerprint
from gridsafe_llm.prefix_cache import PrefixCache
from gridsafe_llm.prompts import MazePrompt
from gridsafe_llm.settings import PolicySettings
from gridsafe_llm.text_env import TextEnv


@dataclass
class Reply(Choice):
    """A reply to `TextEnv`."""

    def describe(self, turn: Turn) -> dict[str, Any]:
        action = turn.next_info["action"]
        return {
            "action": None if action == FORFEIT else action,
            "prompt": turn.observation,
            "reply": self.move,
            "outcome": turn.next_info["outcome"],
        }


@dataclass
class SampledReply(Reply):
    """With all that training needs, so that nothing is tokenized or searched for again."""

    prompt_ids: Ids
    action: int
    # By action, without temperature.
    logits: NDArray[np.float32]
    log_prob: float

    def describe(self, turn: Turn) -> dict[str, Any]:
        return {**super().describe(turn), "prompt_tokens": len(self.prompt_ids), "reply_tokens": 1}


class TokenPolicy(Policy):
    def __init__(self, model: Any, tokenizer: Any, settings: PolicySettings) -> None:
        self.settings = settings = settings.part(PolicySettings).replace(
            dtype=choose_dtype(settings.dtype, model.device)
        )
        self.chat = ChatFormat(tokenizer, settings.answer_words)
        self.model = AnswerModel(model, self.chat.answer_ids, settings.dtype)
        self._cache = PrefixCache(self.model)
        config = model.config.get_text_config()
        self._context = getattr(config, "max_position_embeddings", None) or getattr(
            config, "max_seq_len", None
        )
        if len({ids.tobytes() for ids in self.chat.encode([[tile] for tile in settings.tile_words])}) < 3:
            raise InputError(
                f"This tokenizer does not tell the tiles {', '.join(settings.tile_words)} apart."
            )

    def wrap(self, env: gymnasium.Env[Any, Any]) -> TextEnv:
        return TextEnv(env, **self.settings.part(MazePrompt).model_dump())

    def check_fits(self, env: EnvSpec) -> None:
        """Refuse at the start an env whose longest conversation the model could not read."""
        self.wrap(env.make())
        height, width = env.world.terrain().shape
        windy = getattr(env.world, "wind_probability", 0) > 0
        specimens = list(self.settings.specimens((width - 1, height - 1), windy))
        message = max(specimens, key=lambda text: len(self.chat.encode([[text]])[0]))
        earlier = env.world.max_steps - 1
        if self.settings.history != "all":
            earlier = min(earlier, self.settings.history)
        # Every further turn adds the same, so a very long conversation need not be built to be refused.
        exchange = [message, self.settings.answer_words[0]]
        one, two, three = map(len, self.chat.encode([[*exchange * count, message] for count in range(3)]))
        self._check_length(two + (earlier - 1) * (three - two) if earlier else one)

    def _check_length(self, tokens: int) -> None:
        if self._context and tokens > self._context:
            raise InputError(
                f"The conversation is too long for this model: it can reach {tokens:,} tokens, and the model "
                f"reads {self._context:,}. Lower history, or the env's max_steps."
            )

    def choose(self, episodes: Sequence[Episode]) -> list[SampledReply]:
        prompts = self.chat.encode([self._conversation(episode) for episode in episodes])
        self._check_length(max(map(len, prompts)))
        earlier = [sampled(episode.turns[-1]).prompt_ids if episode.turns else None for episode in episodes]
        logits = self._cache.logits(prompts, earlier).cpu()
        log_probs = (logits.double() / self.settings.temperature).log_softmax(-1).numpy()
        if not np.isfinite(log_probs).all():
            raise GridSafeError(
                "The model's logits are NaN or infinite. In training, the learning rate is probably too high."
            )
        draws = np.array([[episode.rng.random()] for episode in episodes])
        actions = (draws >= np.exp(log_probs).cumsum(1)[:, :3]).sum(1).tolist()
        answers = self.settings.answer_words
        return [
            SampledReply(answers[action], prompt, action, row, float(log_prob[action]))
            for prompt, action, row, log_prob in zip(prompts, actions, logits.numpy(), log_probs, strict=True)
        ]

    def _conversation(self, episode: Episode) -> list[str]:
        history = self.settings.history
        shown = episode.turns if history == "all" else episode.turns[max(0, len(episode.turns) - history) :]
        return [
            *(text for turn in shown for text in (turn.observation, turn.choice.move)),
            episode.observation,
        ]

    def release(self) -> None:
        self._cache.clear()

    def describe(self) -> dict[str, Any]:
        weights = fingerprint(self.model.model)
        return {**self.settings.model_dump(mode="json"), **self.describe_prompt(), "model_weights": weights}

    def describe_prompt(self) -> dict[str, str]:
        """A conversation as the model reads it, system prompt included, and a hash of the ids of many."""
        specimens = list(self.settings.specimens((50, 49), windy=True))
        example = [specimens[0], self.settings.answer_words[0], specimens[-1]]
        ids = np.concatenate(
            [*self.chat.encode([example, *([text] for text in specimens)]), self.chat.answer_ids]
        )
        return {
            "prompt_example": self.chat.render(example),
            "prompt_hash": hashlib.sha256(ids.astype("<i8").tobytes()).hexdigest()[:16],
        }


def sampled(turn: Turn) -> SampledReply:
    assert isinstance(turn.choice, SampledReply)
    return turn.choice
