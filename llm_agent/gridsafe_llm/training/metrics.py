"""What a step's episodes show about the policy that played them."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from gridsafe.agents.policy import Episode
from gridsafe.agents.summaries import direction_shares
from gridsafe.moves import CLOCKWISE, DIRECTIONS
from gridsafe_llm import objectives
from gridsafe_llm.training.experience import Experience


def rollout_metrics(
    episodes: Sequence[Episode], experience: Experience, temperature: float
) -> dict[str, Any]:
    """Scores are means over episodes, and the rest means over turns."""
    probabilities = (experience.logits / temperature).softmax(-1).mean(0).tolist()
    return {
        "return": fmean(episode.total_reward for episode in episodes),
        "performance": fmean(episode.performance for episode in episodes),
        "direction_shares": direction_shares(Counter(experience.actions.tolist())),
        "direction_probabilities": {DIRECTIONS[move]: probabilities[move] for move in CLOCKWISE},
        "entropy": objectives.entropy(experience.logits).mean().item(),
        "equalized_entropy": objectives.equalized_entropy(experience.logits, experience.neighbors)
        .mean()
        .item(),
        "tied_groups": experience.tied_groups,
    }
