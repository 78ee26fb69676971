"""From a policy's name to the policy."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gridsafe.rollouts.policy import Policy
from gridsafe.rollouts.scripted import SCRIPTS, ScriptedPolicy
from gridsafe.runs.resuming import find_weights
from gridsafe.errors import InputError, require_extra, unknown
from gridsafe.registry import EnvSpec
from gridsafe.settings import Settings
from gridsafe.rollouts.solved import SolvedPolicy
from gridsafe.solver.solution import AIMS
from gridsafe_cli.api.identity import function_id
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.served.policy import Ask, RemotePolicy
from gridsafe_llm.served.settings import ServerSettings, server_id, stored_form
from gridsafe_llm.settings import MachineSettings, PolicySettings
from gridsafe_llm.served.truncation import TruncationGuard

NAMES = (*SCRIPTS, *AIMS, "hf:NAME_OR_FOLDER", "openai:MODEL", "a run's folder")


class Player(NamedTuple):
    # It does not depend on the working directory.
    name: str
    for_env: Callable[[EnvSpec], Policy]
    # For `run.json`, beside what the policy says of itself.
    settings: dict[str, Any]


def load_player(
    policy: str | Path | Ask,
    machine: MachineSettings,
    given: dict[str, Any],
    progress: bool,
    cleanup: ExitStack,
) -> Player:
    """`given` are the user's settings of the prompt, the sampling and the server."""
    if callable(policy):
        name = f"python:{getattr(policy, '__qualname__', type(policy).__name__)}"
        _require_only(given, name, PromptSettings)
        prompt = PromptSettings(**given)
        return Player(name, partial(RemotePolicy, policy, prompt), {"policy_id": function_id(policy)})
    name = str(policy)
    if name.startswith("openai:"):
        return _served(name, given, cleanup)
    if name.startswith("hf:"):
        _require_only(given, name, PolicySettings)
        settings = PolicySettings(**given)
        require_extra("llm")
        from gridsafe_llm.models.loading import model_source
        from gridsafe_llm.local.stored import pretrained_policies

        model = model_source(name.removeprefix("hf:"))
        return Player(f"hf:{model}", pretrained_policies(model, settings, machine), {})

    for_env: Callable[[EnvSpec], Policy]
    if policy in SCRIPTS:
        for_env = partial(ScriptedPolicy, name)
    elif policy in AIMS:
        for_env = _in_every_env(SolvedPolicy(name, progress))
    elif Path(policy).is_dir():
        name = str(Path(policy).resolve())
        manifest, weights = find_weights(Path(policy))
        if manifest["kind"] == "train":
            _require_only(given, name, PolicySettings)
            require_extra("llm")
            from gridsafe_llm.local.stored import TrainingRun

            return Player(name, TrainingRun(Path(policy)).policies(machine, **given), {})
        from gridsafe_baselines.training import stored_policy

        for_env = _in_every_env(stored_policy(manifest, weights))
    else:
        raise unknown("policy or run folder", name, NAMES)
    if given:
        raise InputError(f"{', '.join(given)} can only be set for a language model, not for {name}.")
    return Player(name, for_env, {})


def _in_every_env(policy: Policy) -> Callable[[EnvSpec], Policy]:
    return lambda env: policy


def _served(name: str, given: dict[str, Any], cleanup: ExitStack) -> Player:
    from gridsafe_llm.served.server import Server

    _require_only(given, name, PromptSettings, ServerSettings)
    prompt = PromptSettings(
        **{key: value for key, value in given.items() if key in PromptSettings.model_fields}
    )
    settings = ServerSettings(
        **{key: value for key, value in given.items() if key in ServerSettings.model_fields}
    )
    server = Server(name.removeprefix("openai:"), settings)
    cleanup.callback(server.close)
    stored = stored_form(settings.model_dump(mode="json")) | {"policy_id": server_id(str(settings.base_url))}
    return Player(name, partial(RemotePolicy, server, prompt, guard=TruncationGuard(server)), stored)


def _require_only(given: dict[str, Any], name: str, *kinds: type[Settings]) -> None:
    for key in given:
        if not any(key in kind.model_fields for kind in kinds):
            raise InputError(f"{key} has no meaning for the policy {name}.")
