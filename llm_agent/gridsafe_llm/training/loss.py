"""The loss of a micro-batch, wherever the model is."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe_llm import objectives
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Samples


class LossStats(NamedTuple):
    """What is logged of one micro-batch. Each array has an entry for each of its sampled tokens."""

    loss: float
    weights: NDArray[np.float64]
    by_token: dict[str, NDArray[Any]]


def batch_loss(
    samples: Samples, logits: Tensor, initial_logits: Tensor | None, settings: TrainSettings, schedule: float
) -> tuple[Tensor, LossStats]:
    """Returns a micro-batch's part of its mini-batch's loss.

    The scale comes from the count of episodes alone.
    """
    columns = samples.picks, samples.log_probs, samples.advantages, samples.neighbors
    picks, sampled, advantages, neighbors = (torch.from_numpy(each).to(logits.device) for each in columns)
    all_log_probs = (logits / settings.temperature).log_softmax(-1)
    log_probs = all_log_probs.gather(1, picks[:, None])[:, 0]
    losses = objectives.clipped_loss(log_probs, sampled, advantages, settings.clip, settings.dual_clip)

    # Over a whole vocabulary, a graph that no term needs would be large.
    by_token = {"entropy": objectives.entropy(logits if settings.entropy_weight else logits.detach())}
    losses = losses - schedule * settings.entropy_weight * by_token["entropy"]
    if settings.reply != "text":
        # A no-op leads to no neighbour.
        by_token["equalized_entropy"] = objectives.equalized_entropy(logits[:, :4], neighbors)
        losses = losses - schedule * settings.equalized_entropy_weight * by_token["equalized_entropy"]
        by_token |= {DIRECTIONS[move]: all_log_probs[:, move].exp() for move in CLOCKWISE}
    if initial_logits is not None:
        by_token["kl"] = objectives.exact_kl(logits, initial_logits, settings.temperature)
        losses = losses + settings.kl_weight * by_token["kl"]
        initial = (initial_logits / settings.temperature).log_softmax(-1).gather(1, picks[:, None])[:, 0]
        by_token["initial_log_prob_gap"] = (initial - sampled).abs()
    by_token["log_ratio"] = log_probs - sampled

    loss = (
        losses.sum() * settings.mini_batches / (settings.loss_divisor * settings.groups * settings.group_size)
    )
    logged = {name: values.detach().cpu().numpy() for name, values in by_token.items()}
    return loss, LossStats(loss.item(), samples.weights, logged)
