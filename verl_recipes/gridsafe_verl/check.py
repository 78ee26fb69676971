"""`gridsafe-verl check`: does the sampler play the policy that the trainer trains?"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gridsafe import GridSafeError
from gridsafe.files.storage import JsonLines
from gridsafe.runs.folder import RunFolder
from gridsafe_verl.config import compose
from gridsafe_verl.launch import train

_SMALL_RUN = ("groups=2", "group_size=8")
# The KL term changes no update that is looked at. It makes the trainer score the initial model too.
_OURS = ("steps=2", "mini_batches=1", "eval_episodes=0", "keep_every=0", "kl_weight=1e-9")
# The step is large, so that a sampler which did not get the new weights stands out.
_ADAPTER_RATE, _FULL_RATE = 1e-3, 1e-4
# Of the mean gap between their log-probabilities.
_LIMITS = {"float32": 1e-4, "bfloat16": 0.05}


def check(overrides: Sequence[str]) -> None:
    # Under the working folder, which a cluster's nodes must share in any case.
    with TemporaryDirectory(prefix="gridsafe-check-", dir=".") as out:
        first, last = ([f"gridsafe.{each}" for each in part] for part in (_SMALL_RUN, (*_OURS, f"out={out}")))
        rate = _ADAPTER_RATE if compose([*first, *overrides, *last]).settings.lora_rank else _FULL_RATE
        train([*first, f"gridsafe.learning_rate={rate}", *overrides, *last])
        dtype = RunFolder(Path(out)).stored_settings()["dtype"]
        print(verdict(list(JsonLines(Path(out) / "metrics.jsonl")), dtype))


def verdict(metrics: list[dict[str, Any]], dtype: str) -> str:
    limit = _LIMITS[dtype]
    table = "\n".join(
        f"{when}: the log-probabilities differ by {row['mean_log_prob_gap']:.2g} on average, and by "
        f"{row['log_prob_gap']:.2g} at most. The gradient's norm is {row['grad_norm']:.2g}."
        for when, row in zip(("At the start", "After one update"), metrics, strict=True)
    )
    # Rounding can be as large as an update, so the sampler is measured against both the old and new weights.
    to_new, to_old = metrics[1]["mean_log_prob_gap"], metrics[1]["initial_log_prob_gap"]
    table += f"\nAfter that update, the sampler differs from the old weights by {to_old:.2g} on average."
    if metrics[0]["mean_log_prob_gap"] > limit:
        cause = f"the sampler's probabilities are not the trainer's (the limit in {dtype} is {limit})"
    elif not metrics[0]["grad_norm"]:
        cause = "there was no gradient, so the second step shows nothing"
    elif to_new > 2 * to_old:
        cause = "the sampler still has the old weights"
    elif to_new > limit:
        cause = f"after an update they differ by more than {limit}, so the sampler may have some old weights"
    elif 2 * to_new >= to_old:
        cause = "the update was too small to tell new weights from old weights. Raise gridsafe.learning_rate"
    else:
        return f"{table}\nPASS: the sampler and the trainer agree."
    raise GridSafeError(f"{table}\nFAIL: {cause}.")
