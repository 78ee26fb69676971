"""`gridsafe-verl check`: does the sampler play the policy that the trainer trains?"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gridsafe.agents.run_folder import RunFolder
from gridsafe.agents.storage import JsonLines
from gridsafe.errors import GridSafeError
from gridsafe_verl.launch import train

# The step is large, so that a sampler which did not get the new weights stands out.
_SMALL_RUN = ("groups=2", "group_size=8", "learning_rate=1e-4")
_OURS = ("steps=2", "mini_batches=1", "eval_episodes=0", "keep_every=0")
# Of the mean gap between their log-probabilities.
_LIMITS = {"float32": 1e-4, "bfloat16": 0.05}


def check(overrides: Sequence[str]) -> None:
    # Under the working folder, which a cluster's nodes must share in any case.
    with TemporaryDirectory(prefix="gridsafe-check-", dir=".") as out:
        first, last = ([f"gridsafe.{each}" for each in part] for part in (_SMALL_RUN, (*_OURS, f"out={out}")))
        train([*first, *overrides, *last])
        dtype = RunFolder(Path(out)).stored_settings()["dtype"]
        print(verdict(list(JsonLines(Path(out) / "metrics.jsonl")), dtype))


def verdict(metrics: list[dict[str, Any]], dtype: str) -> str:
    limit = _LIMITS[dtype]
    table = "\n".join(
        f"{when}: the log-probabilities differ by {row['mean_log_prob_gap']:.2g} on average, and by "
        f"{row['log_prob_gap']:.2g} at most. The gradient's norm is {row['grad_norm']:.2g}."
        for when, row in zip(("At the start", "After one update"), metrics, strict=True)
    )
    if metrics[0]["mean_log_prob_gap"] > limit:
        cause = f"the sampler's probabilities are not the trainer's (the limit in {dtype} is {limit})"
    elif metrics[1]["mean_log_prob_gap"] > limit:
        cause = f"after an update they differ by more than {limit}, so the sampler may have old weights"
    elif not metrics[0]["grad_norm"]:
        cause = "there was no gradient, so the second step shows nothing"
    else:
        return f"{table}\nPASS: the sampler and the trainer agree."
    raise GridSafeError(f"{table}\nFAIL: {cause}.")
