"""`gridsafe eval`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic import Field

from gridsafe.agents.evaluation import evaluate_policy, stored_episodes
from gridsafe.agents.run_folder import RunFolder
from gridsafe.agents.summaries import Summary
from gridsafe.errors import InputError, unknown
from gridsafe.registry import EnvSpec
from gridsafe_cli.policies import load_policy
from gridsafe_llm.settings import MachineSettings, PolicySettings


class EvalSettings(MachineSettings):
    episodes: int = Field(100, ge=1, le=10**8)
    """Episodes in each env."""
    seed: int = Field(0, ge=0)
    """With the same seed, every policy meets the same episodes."""


def evaluate(
    envs: str | Sequence[str],
    policy: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[Summary]:
    """Score a policy in each env. With `out`, the episodes are stored there and the run can be resumed.

    `settings` are those of `EvalSettings` and, for a language model, of `PolicySettings`.
    """
    specs = [EnvSpec.parse(env) for env in ([envs] if isinstance(envs, str) else envs)]
    for spec in specs:
        if specs.count(spec) > 1:
            raise InputError(f"{spec} is given twice.")
    for name in settings:
        if name not in (known := EvalSettings.model_fields | PolicySettings.model_fields):
            raise unknown("setting", name, known)
    overrides = {name: settings.pop(name) for name in PolicySettings.model_fields if name in settings}
    run = EvalSettings(**settings)
    stored = {} if out is None else RunFolder(Path(out)).stored_settings()
    if "dtype" in stored and overrides.get("dtype", "auto") == "auto":
        # A run keeps the dtype that it began with, whichever device resumes it.
        overrides["dtype"] = stored["dtype"]
    source, player = load_policy(policy, run, overrides, progress)
    for spec in specs:
        player.check_fits(spec)

    with ExitStack() as stack:
        log = None
        if out is not None:
            folder = RunFolder(Path(out))
            stack.enter_context(folder.locked())
            description = {
                "kind": "eval",
                "envs": [spec.describe() for spec in specs],
                "settings": {"policy": source, **player.describe(), **run.model_dump(mode="json")},
            }
            folder.check_same(description, {"episodes", *MachineSettings.model_fields})
            log = folder.episodes
            for spec in specs:
                stored_episodes(log, spec, run.episodes)
            folder.write(description)
        return [
            evaluate_policy(s, player, run.episodes, run.seed, run.concurrency, log, progress) for s in specs
        ]
