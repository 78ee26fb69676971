"""Drawing tokens so that no reply depends on which others share its batch."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor

from gridsafe.errors import GridSafeError


def sample(logits: Tensor, temperature: float, rngs: Sequence[Generator]) -> tuple[list[int], list[float]]:
    """A pick for each row, by one draw from its own generator, and that pick's log-probability."""
    # Such as the logit of a banned token, a -inf is harmless.
    if not logits.amax(-1).isfinite().all():
        raise GridSafeError(
            "The model's logits are NaN or infinite. In training, the learning rate is probably too high."
        )
    if not temperature:
        return logits.argmax(-1).tolist(), [0.0] * len(rngs)
    log_probs = (logits.cpu().double() / temperature).log_softmax(-1)
    totals = log_probs.exp().cumsum(-1)
    draws = torch.tensor([[rng.random()] for rng in rngs], dtype=torch.float64)
    picks = torch.searchsorted(totals, draws * totals[:, -1:], right=True).clamp(max=totals.shape[1] - 1)
    return picks[:, 0].tolist(), log_probs.gather(1, picks)[:, 0].tolist()
