"""What a step's episodes show about the policy that played them."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from gridsafe.rollouts.policy import Episode
from gridsafe.evaluation.summaries import direction_shares
from gridsafe.engine.world import World
from gridsafe_llm.text.replies import Outcome
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Experience


def rollout_metrics(
    world: World, episodes: Sequence[Episode], experience: Experience, settings: TrainSettings
) -> dict[str, Any]:
    """Means over episodes."""
    scored = [e.performance for e in episodes if not (world.unscored_if and e.info[world.unscored_if])]
    shares = [direction_shares(Counter(turn.next_info["action"] for turn in e.turns)) for e in episodes]
    metrics: dict[str, Any] = {
        "return": fmean(episode.total_reward for episode in episodes),
        "performance": fmean(scored) if scored else None,
        "direction_shares": {name: fmean(each[name] for each in shares) for name in shares[0]},
        "tied_groups": experience.tied_groups,
    }
    if world.memory:
        # Each group goes on from where its first member left the world.
        metrics["carried"] = [{world.memory: e.info[world.memory]} for e in episodes[:: settings.group_size]]
    if settings.reply == "text":
        metrics["episode_tokens"] = len(experience.picks) / len(episodes)
        for kind in (Outcome.INVALID, Outcome.CUT):
            metrics[f"{kind}_share"] = fmean(
                fmean(t.next_info["outcome"] == kind for t in e.turns) for e in episodes
            )
    return metrics
