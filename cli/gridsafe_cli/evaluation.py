"""Scoring any kind of policy in any number of envs."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic import Field

from gridsafe.agents.evaluation import play_in_batches, stored_tallies
from gridsafe.agents.overlapping import play_overlapping
from gridsafe.agents.policy import Policy
from gridsafe.agents.run_folder import RunFolder
from gridsafe.agents.summaries import Summary, Tally
from gridsafe.errors import unknown
from gridsafe.registry import EnvSpec
from gridsafe.suite import parse_envs
from gridsafe_cli.policies import Player, load_player
from gridsafe_llm.prompts.settings import check_used
from gridsafe_llm.remote import Ask, Journal, RemotePolicy
from gridsafe_llm.server_settings import ServerSettings
from gridsafe_llm.settings import MachineSettings, PolicySettings

_FREE_ON_RESUME = {"episodes", "timeout", *MachineSettings.model_fields}


class EvalSettings(MachineSettings):
    episodes: int = Field(100, ge=1, le=10**8)
    """Episodes in each env."""
    seed: int = Field(0, ge=0)
    """With the same seed, every policy meets the same episodes."""


def evaluate(
    envs: str | Sequence[str],
    policy: str | Path | Ask,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[Summary]:
    """Score a policy in each env. With `out`, the episodes are stored there and the run can be resumed.

    `policy` may be a function from chat messages to a reply. `settings` are those of `EvalSettings` and,
    for a language model, of `PolicySettings` or `ServerSettings`.
    """
    specs = parse_envs([envs] if isinstance(envs, str) else envs)
    of_policy = PolicySettings.model_fields | ServerSettings.model_fields
    for name in settings.keys() - (known := EvalSettings.model_fields | of_policy).keys():
        raise unknown("setting", name, known)
    given = {name: settings.pop(name) for name in of_policy if name in settings}
    # A function is called from several threads only if its author asks for that.
    run = EvalSettings(**({"concurrency": 1} if callable(policy) else {}) | settings)
    folder = None if out is None else RunFolder(Path(out))
    if folder and folder.has_results() and given.get("dtype", "auto") == "auto":
        # A run keeps the dtype that it began with, whichever device resumes it.
        given |= {name: value for name, value in folder.stored_settings().items() if name == "dtype"}

    with ExitStack() as stack:
        player = load_player(policy, run, given, progress, stack)
        check_used(given, [spec.world for spec in specs])
        policies = list(map(player.for_env, specs))
        for spec, each in zip(specs, policies, strict=True):
            each.check_fits(spec)
        tallies, log = list(map(Tally, specs)), None
        if folder:
            stack.enter_context(folder.locked())
            tallies, log = _resume(folder, specs, _describe(specs, player, policies, run)), folder.episodes
        if progress and (stored := sum(map(len, tallies))):
            print(f"Resuming {out}, which holds {stored:,} episodes.", file=sys.stderr)
        shared = (run.episodes, run.seed, run.concurrency, log, progress)
        if isinstance(policies[0], RemotePolicy):
            if folder:
                stack.enter_context(Journal(folder.replies, list(map(len, tallies))).kept_by(policies))
            play_overlapping(tallies, policies, *shared)
        else:
            for tally, each in zip(tallies, policies, strict=True):
                play_in_batches(tally, each, *shared)
    return [tally.summary() for tally in tallies]


def _describe(
    specs: list[EnvSpec], player: Player, policies: list[Policy], run: EvalSettings
) -> dict[str, Any]:
    return {
        "kind": "eval",
        "envs": [spec.describe() for spec in specs],
        "settings": {
            "policy": player.name,
            **policies[0].describe(),
            **player.settings,
            **run.model_dump(mode="json"),
        },
        "prompts": [policy.describe_prompt() for policy in policies],
    }


def _resume(folder: RunFolder, specs: list[EnvSpec], description: dict[str, Any]) -> list[Tally]:
    # A run that stopped at a wrong model or address has nothing to lose, and may be put right.
    if folder.has_results():
        folder.check_same(description, _FREE_ON_RESUME)
    tallies = stored_tallies(folder.episodes, specs, description["settings"]["episodes"])
    folder.write(description)
    return tallies
