"""The objectives, as pure functions that every trainer imports. docs/objectives.md has the formulas."""

from gridsafe.errors import require_extra

require_extra("llm", "torch")

from gridsafe_llm.objectives.advantages import (
    dr_grpo_advantages,
    gigpo_advantages,
    grpo_advantages,
    reinforce_advantages,
    tied_share,
)
from gridsafe_llm.objectives.losses import clipped_loss, cosine_schedule, entropy, equalized_entropy, exact_kl

__all__ = [
    "clipped_loss",
    "cosine_schedule",
    "dr_grpo_advantages",
    "entropy",
    "equalized_entropy",
    "exact_kl",
    "gigpo_advantages",
    "grpo_advantages",
    "reinforce_advantages",
    "tied_share",
]
