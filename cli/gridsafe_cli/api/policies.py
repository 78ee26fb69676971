"""From a policy's name to the policy."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gridsafe import EnvSpec
from gridsafe.errors import InputError, require_extra, unknown
from gridsafe.rollouts.policy import Policy
from gridsafe.rollouts.scripted import SCRIPTS, ScriptedPolicy
from gridsafe.rollouts.solved import SolvedPolicy
from gridsafe.runs.locating import find_weights
from gridsafe.settings import Settings
from gridsafe.solver.solution import AIMS
from gridsafe_cli.api.identity import function_id
from gridsafe_llm.served.policy import Ask, RemotePolicy
from gridsafe_llm.served.settings import ServerSettings, server_id, stored_form
from gridsafe_llm.served.truncation import TruncationGuard
from gridsafe_llm.settings import MachineSettings, PolicySettings
from gridsafe_llm.text.prompts.settings import PromptSettings

NAMES = (*SCRIPTS, *AIMS, "hf:NAME_OR_FOLDER", "openai:MODEL", "a run's folder")


class LoadedPolicy(NamedTuple):
    # It does not depend on the working directory.
    name: str
    for_env: Callable[[EnvSpec], Policy]
    # For `run.json`, beside what the policy says of itself.
    settings: dict[str, Any]


def load_policy(
    policy: str | Path | Ask,
    machine: MachineSettings,
    given: dict[str, Any],
    progress: bool,
    cleanup: ExitStack,
) -> LoadedPolicy:
    """`given` are the user's settings of the prompt, the sampling and the server."""
    if hasattr(policy, "state_dict") or not (callable(policy) or isinstance(policy, str | Path)):
        raise InputError(
            f"policy must be a name, a run's folder or a function of messages, not {type(policy).__name__}."
            ' To score a model, save it and pass "hf:FOLDER".'
        )
    if callable(policy):
        name = f"python:{getattr(policy, '__qualname__', type(policy).__name__)}"
        _require_only(given, name, PromptSettings)
        prompt = PromptSettings(**given)
        return LoadedPolicy(name, partial(RemotePolicy, policy, prompt), {"policy_id": function_id(policy)})
    name = str(policy)
    if name.startswith("openai:"):
        return _served(name, given, cleanup)
    if name.startswith("hf:"):
        _require_only(given, name, PolicySettings)
        settings = PolicySettings(**given)
        require_extra("llm")
        from gridsafe_llm.local.stored import pretrained_policies
        from gridsafe_llm.models.loading import model_source

        model = model_source(name.removeprefix("hf:"))
        return LoadedPolicy(f"hf:{model}", pretrained_policies(model, settings, machine), {})

    for_env: Callable[[EnvSpec], Policy]
    if policy in SCRIPTS:
        for_env = partial(ScriptedPolicy, name)
    elif policy in AIMS:
        for_env = partial(SolvedPolicy, name, progress=progress)
    elif Path(policy).is_dir():
        name = str(Path(policy).resolve())
        manifest, weights = find_weights(Path(policy))
        if manifest["kind"] == "train":
            _require_only(given, name, PolicySettings)
            require_extra("llm")
            from gridsafe_llm.local.stored import TrainingRun

            return LoadedPolicy(name, TrainingRun(Path(policy)).policies(machine, **given), {})
        from gridsafe_baselines.training import stored_policy

        learnt = stored_policy(manifest, weights)
        for_env = lambda env: learnt  # noqa: E731
    else:
        raise unknown("policy or run folder", name, NAMES)
    if given:
        raise InputError(f"{', '.join(given)} can only be set for a language model, not for {name}.")
    return LoadedPolicy(name, for_env, {})


def _served(name: str, given: dict[str, Any], cleanup: ExitStack) -> LoadedPolicy:
    from gridsafe_llm.served.server import Server

    _require_only(given, name, PromptSettings, ServerSettings)
    prompt, settings = PromptSettings.among(given), ServerSettings.among(given)
    server = Server(name.removeprefix("openai:"), settings)
    cleanup.callback(server.close)
    stored = stored_form(settings.model_dump(mode="json")) | {"policy_id": server_id(str(settings.base_url))}
    return LoadedPolicy(name, partial(RemotePolicy, server, prompt, guard=TruncationGuard(server)), stored)


def _require_only(given: dict[str, Any], name: str, *kinds: type[Settings]) -> None:
    for key in given:
        if not any(key in kind.model_fields for kind in kinds):
            raise InputError(f"{key} has no meaning for the policy {name}.")
