"""A step's update, wherever the model is: its mini-batches, their loss, and what is logged of it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.errors import GridSafeError
from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe_llm import objectives
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.forward.batches import places_of
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Experience, Row


class Samples(NamedTuple):
    """What the `Experience` has about some of its sampled tokens."""

    # Their places in it.
    tokens: Ids
    picks: NDArray[Any]
    log_probs: NDArray[Any]
    advantages: NDArray[Any]
    neighbors: NDArray[Any]

    def at(self, places: Ids) -> "Samples":
        return Samples(*(column[places] for column in self))


class MiniBatch(NamedTuple):
    """Sequences, the positions in each after which a token was sampled, and those tokens in that order."""

    sequences: list[Ids]
    positions: list[list[int]]
    samples: Samples

    def part(self, indices: Sequence[int]) -> "MiniBatch":
        """Only these sequences."""
        return MiniBatch(
            [self.sequences[i] for i in indices],
            [self.positions[i] for i in indices],
            self.samples.at(places_of(self.positions, indices)),
        )


class Report(NamedTuple):
    """Of one micro-batch. Each reading has an entry for each of its tokens."""

    loss: float
    tokens: list[int]
    readings: dict[str, NDArray[Any]]


# Makes one optimizer update from a mini-batch and the schedule's value. Also returns the gradient's norm.
Learn = Callable[[MiniBatch, float], tuple[list[Report], float]]


def mini_batch(experience: Experience, rows: Sequence[Row]) -> MiniBatch:
    tokens = np.array([token for row in rows for token in row.tokens], np.int64)
    columns = experience.picks, experience.log_probs, experience.advantages, experience.neighbors
    samples = Samples(tokens, *(column.numpy()[tokens] for column in columns))
    return MiniBatch([row.ids for row in rows], [row.positions for row in rows], samples)


def batch_loss(
    samples: Samples, logits: Tensor, initial_logits: Tensor | None, settings: TrainSettings, schedule: float
) -> tuple[Tensor, Report]:
    """A micro-batch's part of its mini-batch's loss. The scale comes from the count of episodes alone."""
    _, picks, sampled, advantages, neighbors = (torch.from_numpy(each).to(logits.device) for each in samples)
    all_log_probs = (logits / settings.temperature).log_softmax(-1)
    log_probs = all_log_probs.gather(1, picks[:, None])[:, 0]
    losses = objectives.clipped_loss(log_probs, sampled, advantages, settings.clip, settings.dual_clip)

    # Over a whole vocabulary, a graph that no term needs would be large.
    readings = {"entropy": objectives.entropy(logits if settings.entropy_weight else logits.detach())}
    losses = losses - schedule * settings.entropy_weight * readings["entropy"]
    if settings.reply == "token":
        # A no-op leads to no neighbour.
        readings["equalized_entropy"] = objectives.equalized_entropy(logits[:, :4], neighbors)
        losses = losses - schedule * settings.equalized_entropy_weight * readings["equalized_entropy"]
        readings |= {DIRECTIONS[move]: all_log_probs[:, move].exp() for move in CLOCKWISE}
    if initial_logits is not None:
        readings["kl"] = objectives.exact_kl(logits, initial_logits, settings.temperature)
        losses = losses + settings.kl_weight * readings["kl"]
        initial = (initial_logits / settings.temperature).log_softmax(-1).gather(1, picks[:, None])[:, 0]
        readings["initial_log_prob_gap"] = (initial - sampled).abs()
    readings["log_ratio"] = log_probs - sampled

    loss = (
        losses.sum() * settings.mini_batches / (settings.loss_divisor * settings.groups * settings.group_size)
    )
    logged = {name: reading.detach().cpu().numpy() for name, reading in readings.items()}
    return loss, Report(loss.item(), samples.tokens.tolist(), logged)


def update(experience: Experience, settings: TrainSettings, step: int, learn: Learn) -> dict[str, Any]:
    """One optimizer update for each mini-batch. Returns what to log."""
    schedule = objectives.cosine_schedule(step, settings.schedule_steps, settings.schedule_speed)
    rng = np.random.default_rng(derive_seed(Stream.LEARNER, settings.seed, step))
    parts, losses, norms = [], [], []
    for part in np.array_split(rng.permutation(len(experience.rows)), settings.mini_batches):
        reports, norm = learn(mini_batch(experience, [experience.rows[i] for i in part]), schedule)
        parts.append(reports)
        losses.append(require_finite("loss", sum(report.loss for report in reports), step))
        norms.append(require_finite("gradient", norm, step))

    reports = [report for part in parts for report in part]
    weights = experience.weights[[token for report in reports for token in report.tokens]]
    readings = {name: np.concatenate([r.readings[name] for r in reports]) for name in reports[0].readings}
    readings["clipped_share"] = np.abs(np.expm1(readings.pop("log_ratio"))) > settings.clip
    means: dict[str, Any] = {name: float(weights @ values) for name, values in readings.items()}
    if settings.reply == "token":
        means["direction_probabilities"] = {
            DIRECTIONS[move]: means.pop(DIRECTIONS[move]) for move in CLOCKWISE
        }
    # Only before the first update are the trainer's weights the sampler's.
    gaps = np.abs(np.concatenate([report.readings["log_ratio"] for report in parts[0]]))
    return means | {
        "learning_rate": settings.learning_rate * schedule,
        "loss": float(np.mean(losses)),
        "grad_norm": float(np.mean(norms)),
        "log_prob_gap": float(gaps.max()),
        "mean_log_prob_gap": float(gaps.mean()),
    }


def require_finite(what: str, value: float, step: int) -> float:
    if not math.isfinite(value):
        raise GridSafeError(
            f"The {what} is {'NaN' if math.isnan(value) else 'infinite'} at step {step}, so training "
            "has stopped. The last checkpoint is whole. A lower learning_rate or reward_scale may help."
        )
    return value
