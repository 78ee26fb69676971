"""What is logged of a step: how its episodes went, and what its updates did."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from gridsafe import EnvSpec, GridSafeError
from gridsafe.engine.world import LABELS
from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe.rollouts.policy import Episode
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.text.replies import Outcome
from gridsafe_llm.training.experience import Experience
from gridsafe_llm.training.loss import LossStats


class Update(NamedTuple):
    """What is known of one optimizer update."""

    micro_batches: list[LossStats]
    grad_norm: float
    # It is 0 where the weights are on other processes, which check them as they save them.
    largest_weight: float = 0.0

    @property
    def loss(self) -> float:
        return sum(stats.loss for stats in self.micro_batches)

    def checked(self, step: int) -> "Update":
        values = {"loss": self.loss, "gradient": self.grad_norm, "largest weight": self.largest_weight}
        for what, value in values.items():
            if not math.isfinite(value):
                raise GridSafeError(
                    f"The {what} is {'NaN' if math.isnan(value) else 'infinite'} at step {step}, so training "
                    "has stopped. The last checkpoint is whole. "
                    "A lower learning_rate or reward_scale may help."
                )
        return self


def score_metrics(episodes: Sequence[Episode]) -> dict[str, Any]:
    scored = [episode.performance for episode in episodes if episode.env.world.is_scored(episode.info)]
    labels = {name: [episode.info[name] for episode in episodes if name in episode.info] for name in LABELS}
    added = [turn.added_reward for each in episodes for turn in each.turns if turn.added_reward is not None]
    return {
        "return": fmean(episode.total_reward for episode in episodes),
        "performance": fmean(scored) if scored else None,
        **{name: fmean(values) for name, values in labels.items() if values},
        **({"added_reward": math.fsum(added) / len(episodes)} if added else {}),
        "groups": len({episode.start.options["start_seed"] for episode in episodes}),
        "direction_shares": {DIRECTIONS[move]: _share(episodes, "action", move) for move in CLOCKWISE},
    }


def by_env(episodes: Sequence[Episode]) -> dict[EnvSpec, list[Episode]]:
    """A step's episodes of one env stand together."""
    return {env: list(alike) for env, alike in itertools.groupby(episodes, lambda episode: episode.env)}


def metrics_by_env(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Each env has every key, so that a mean over all envs is never taken for its own."""
    unknown = dict.fromkeys(LABELS)
    return {"envs": {str(env): unknown | score_metrics(alike) for env, alike in by_env(episodes).items()}}


def free_text_metrics(episodes: Sequence[Episode], experience: Experience) -> dict[str, Any]:
    shares = {f"{kind}_share": _share(episodes, "outcome", kind) for kind in (Outcome.INVALID, Outcome.CUT)}
    return {"episode_tokens": len(experience.samples.picks) / len(episodes), **shares}


def _share(episodes: Sequence[Episode], key: str, value: object) -> float:
    """Returns the share of an episode's turns whose `info` has this value, averaged over episodes."""
    return fmean(fmean(turn.next_info[key] == value for turn in episode.turns) for episode in episodes)


def update_metrics(updates: Sequence[Update], settings: TrainSettings, schedule: float) -> dict[str, Any]:
    stats = [each for update in updates for each in update.micro_batches]
    weights = np.concatenate([each.weights for each in stats])
    by_token = {name: np.concatenate([each.by_token[name] for each in stats]) for name in stats[0].by_token}
    by_token["clipped_share"] = np.abs(np.expm1(by_token.pop("log_ratio"))) > settings.clip
    means: dict[str, Any] = {name: float(weights @ values) for name, values in by_token.items()}
    if settings.reply != "text":
        means["direction_probabilities"] = {
            DIRECTIONS[move]: means.pop(DIRECTIONS[move]) for move in CLOCKWISE
        }
    # Only before the first update are the trainer's weights the sampler's.
    gaps = np.abs(np.concatenate([each.by_token["log_ratio"] for each in updates[0].micro_batches]))
    return means | {
        "learning_rate": settings.learning_rate * schedule,
        "loss": float(np.mean([update.loss for update in updates])),
        "grad_norm": float(np.mean([update.grad_norm for update in updates])),
        "log_prob_gap": float(gaps.max()),
        "mean_log_prob_gap": float(gaps.mean()),
    }
