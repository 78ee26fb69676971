"""Drawing tokens so that no reply depends on which others share its batch."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor

from gridsafe import GridSafeError

# A draw picks first a block of this many tokens, and then a token in it. So the whole vocabulary stays on
# the model's device, and only two short rows are summed up in float64.
_BLOCK = 256
# Anything lower would round to 0 in float32.
_LOWEST_TEMPERATURE = 1e-30


def sample(logits: Tensor, temperature: float, rngs: Sequence[Generator]) -> tuple[list[int], list[float]]:
    """Returns a pick for each row, by one draw from its own generator, and that pick's log-probability."""
    largest = logits.amax(-1, keepdim=True)
    # Such as the logit of a banned token, a -inf is harmless.
    if not largest.isfinite().all():
        raise GridSafeError(
            "The model's logits are NaN or infinite. In training, the learning rate is probably too high."
        )
    if not temperature:
        return logits.argmax(-1).tolist(), [0.0] * len(rngs)
    rows, width = logits.shape
    temperature = max(temperature, _LOWEST_TEMPERATURE)
    draws = torch.tensor([[rng.random()] for rng in rngs], dtype=torch.float64)
    blocks, share = torch.zeros(rows, 1, dtype=torch.int64), torch.ones_like(draws)
    if width > _BLOCK:
        padded = logits.new_empty(rows, width + -width % _BLOCK, dtype=torch.float32)
        padded[:, :width], padded[:, width:] = logits, -torch.inf
        padded = padded.view(rows, -1, _BLOCK)
        weights = padded.sub(largest[..., None]).div_(temperature).exp_().sum(-1).cpu().double()
        blocks, draws, share = _invert(weights, draws)
        logits = padded[range(rows), blocks[:, 0].tolist()]
    log_probs = (logits.cpu().double() / temperature).log_softmax(-1)
    picks, _, _ = _invert(log_probs.exp(), draws)
    return (blocks * _BLOCK + picks)[:, 0].tolist(), (log_probs.gather(1, picks) + share.log())[:, 0].tolist()


def _invert(weights: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the column that each draw falls into, how far into it, and that column's share of its row."""
    totals = weights.cumsum(-1)
    # Kept below the total, so that rounding cannot pick a column without weight.
    points = draws.clamp(0, 1 - 1e-15) * totals[:, -1:]
    columns = torch.searchsorted(totals, points, right=True)
    weight = weights.gather(1, columns)
    return columns, 1 - (totals.gather(1, columns) - points) / weight, weight / totals[:, -1:]
