"""The terms of the loss, with a value for each sampled token, and the schedule that scales them."""

import math

import torch
from torch import Tensor


def clipped_loss(
    log_probs: Tensor,
    sampled_log_probs: Tensor,
    advantages: Tensor,
    clip: float = 0.2,
    dual_clip: float = 3.0,
) -> Tensor:
    """Returns PPO's clipped loss for each token.

    Where the advantage is negative, the ratio also counts as `dual_clip` at most.

    >>> clipped_loss(torch.tensor([0.0]), torch.tensor([-1.0]), advantages=torch.tensor([1.0]))
    tensor([-1.2000])
    """
    # Far past either clip, so the bound changes no value. It keeps 0 x infinity out of the gradient.
    ratio = (log_probs - sampled_log_probs).clamp(max=20).exp()
    bounded = torch.where(advantages >= 0, ratio.clamp(max=1 + clip), ratio.clamp(1 - clip, dual_clip))
    return -advantages * bounded


def exact_kl(logits: Tensor, reference_logits: Tensor, temperature: float = 1.0) -> Tensor:
    """Returns KL(policy || reference) over the last dimension, with both at this temperature.

    >>> exact_kl(torch.tensor([1.0, 0.0]), torch.zeros(2))
    tensor(0.1109)
    """
    log_probs = (logits / temperature).log_softmax(-1)
    return (log_probs.exp() * (log_probs - (reference_logits / temperature).log_softmax(-1))).sum(-1)


def entropy(logits: Tensor) -> Tensor:
    """Returns the Shannon entropy in nats over the last dimension.

    >>> entropy(torch.zeros(4))
    tensor(1.3863)
    """
    log_probs = logits.log_softmax(-1)
    return -(log_probs.exp() * log_probs).sum(-1)


def equalized_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """Returns the sum, over tile classes, of the entropy among the directions that lead to that class.

    `logits` [..., 4] are without temperature, and `classes` [..., 4] are the neighbours before the move, with
    -1 for off the grid. The result has shape [...].

    >>> equalized_entropy(torch.zeros(4), torch.tensor([0, 0, 1, 2]))
    tensor(0.6931)
    """
    alike = classes.unsqueeze(-1) == classes.unsqueeze(-2)
    # Row i is direction i's class. A direction alone in its class has probability 1, and adds nothing.
    rows = torch.where(alike, logits.unsqueeze(-2), -torch.inf)
    log_probs = rows.log_softmax(-1).diagonal(dim1=-2, dim2=-1)
    return -(log_probs.exp() * log_probs * (classes >= 0)).sum(-1)


def cosine_schedule(step: int, steps: int, speed: float = 1.0) -> float:
    """Returns a factor that falls from 1 at step 0 to 0 at step (steps - 1) / speed, and stays there.

    >>> [cosine_schedule(step, steps=3) for step in range(4)]
    [1.0, 0.5, 0.0, 0.0]
    """
    return (1 + math.cos(math.pi * min(speed * step / max(steps - 1, 1), 1))) / 2
