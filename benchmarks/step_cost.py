"""What one training step costs, and how near that is to the arithmetic that it needs."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gridsafe.registry import EnvSpec
from gridsafe.rollouts.policy import Episode
from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.linear import product
from gridsafe_llm.forward.prefix_cache import PrefixCache
from gridsafe_llm.forward.prefix_tree import PrefixTree
from gridsafe_llm.local.sampling import sample
from gridsafe_llm.tokens.policy import sampled
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.step import training_step


class StepCost(NamedTuple):
    seconds: float
    tree_tokens: int
    flop: float
    metrics: dict[str, Any]


def time_step(learner: Learner, env: EnvSpec, step: int) -> StepCost:
    # A run makes its policy once, before the first step.
    learner.runner(env)
    began, logged = time.perf_counter(), []
    # A step ends by reading a number from the device, so a GPU has finished too.
    training_step(
        learner, step_groups([env], learner.settings, step, {}), step, lambda *row: logged.append(row), {}
    )
    seconds, (metrics, episodes) = time.perf_counter() - began, logged[0]
    return StepCost(seconds, *_arithmetic(learner.model.module, episodes), metrics)


def _arithmetic(model: Any, episodes: Sequence[Episode]) -> tuple[int, float]:
    """The tree's tokens, and the least FLOP of their matrix products: forward twice, and backward once."""
    _, branches = PrefixTree().add([sampled(turn).read_ids for episode in episodes for turn in episode.turns])
    tokens = sum(len(branch.tokens) for branch in branches)
    pairs = sum(sum(range(branch.start + 1, len(branch.path) + 1)) for branch in branches)
    # A trained matrix takes one product more than a frozen one, for its own gradient.
    matrices = [weights for weights in model.get_decoder().layers.parameters() if weights.ndim == 2]
    by_token = sum(weights.numel() * (3 + weights.requires_grad) for weights in matrices)
    # Attention has two products forward, and four backward.
    by_pair = 8 * model.config.num_hidden_layers * model.config.num_attention_heads * model.config.head_dim
    return tokens, 2.0 * (tokens * by_token + pairs * by_pair)


class TokenCost(NamedTuple):
    """In seconds."""

    forward: float
    sampling: float
    multinomial: float


def time_token(model: AnswerModel, replies: int = 32, tokens: int = 6) -> TokenCost:
    """Medians over a few tokens of free text, after one that warms up."""
    cache, rngs = PrefixCache(model), [np.random.default_rng(row) for row in range(replies)]
    read, laps = [np.arange(row, row + 4) for row in range(replies)], []
    for _ in range(1 + tokens):
        times = [time.perf_counter()]
        # Reading a number waits for a GPU to finish.
        (logits := cache.logits(read))[0, 0].item()
        times.append(time.perf_counter())
        picks, _ = sample(logits, 0.7, rngs)
        times.append(time.perf_counter())
        torch.multinomial((logits / 0.7).softmax(-1), 1).tolist()
        laps.append(np.diff([*times, time.perf_counter()]))
        read = list(map(np.append, read, picks))
    return TokenCost(*np.median(laps[1:], axis=0).tolist())


def qwen3_shape(
    vocabulary: int, layers: int, width: int, inner: int, heads: int, head_width: int
) -> dict[str, int]:
    return {
        "vocab_size": vocabulary,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": heads // 4,
        "head_dim": head_width,
    }


def product_rate(device: torch.device, dtype: str) -> float:
    """The best FLOP/s that a large matrix product reaches, by torch's route or by GridSafe's."""
    size = 8192 if device.type == "cuda" else 1536
    left, right = torch.randn(2, size, size, device=device, dtype=getattr(torch, dtype))

    def seconds(multiply: Any) -> float:
        began = time.perf_counter()
        multiply(left, right)[0, 0].item()
        return time.perf_counter() - began

    return 2 * size**3 / min(map(seconds, [torch.nn.functional.linear, product] * 8))
