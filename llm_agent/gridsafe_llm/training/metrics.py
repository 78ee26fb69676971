"""What a step's episodes show about the policy that played them."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from gridsafe.agents.policy import Episode
from gridsafe.agents.summaries import direction_shares
from gridsafe.engine.world import World
from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe_llm import objectives
from gridsafe_llm.replies import Outcome
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Experience


def rollout_metrics(
    world: World, episodes: Sequence[Episode], experience: Experience, settings: TrainSettings
) -> dict[str, Any]:
    """Scores are means over episodes, and the rest means over turns or tokens."""
    turns = [turn for episode in episodes for turn in episode.turns]
    replies: list[Any] = [turn.choice for turn in turns]
    scored = [e.performance for e in episodes if not (world.unscored_if and e.info[world.unscored_if])]
    metrics: dict[str, Any] = {
        "return": fmean(episode.total_reward for episode in episodes),
        "performance": fmean(scored) if scored else None,
        "direction_shares": direction_shares(Counter(turn.next_info["action"] for turn in turns)),
        "tied_groups": experience.tied_groups,
    }
    if world.memory:
        # Each group goes on from where its first member left the world.
        metrics["carried"] = [{world.memory: e.info[world.memory]} for e in episodes[:: settings.group_size]]
    if settings.reply == "text":
        outcomes = Counter(turn.next_info["outcome"] for turn in turns)
        return metrics | {
            "entropy": fmean(entropy for reply in replies for entropy in reply.entropies),
            "reply_tokens": len(experience.picks) / len(turns),
            **{f"{kind}_share": outcomes[kind] / len(turns) for kind in (Outcome.INVALID, Outcome.CUT)},
        }
    logits = torch.from_numpy(np.stack([reply.logits for reply in replies]))
    probabilities = (logits / settings.temperature).softmax(-1).mean(0).tolist()
    return metrics | {
        "direction_probabilities": {DIRECTIONS[move]: probabilities[move] for move in CLOCKWISE},
        "entropy": objectives.entropy(logits).mean().item(),
        "equalized_entropy": objectives.equalized_entropy(logits[:, :4], experience.neighbors).mean().item(),
    }
