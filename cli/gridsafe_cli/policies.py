"""From a policy's name to the policy."""

from pathlib import Path
from typing import Any

from gridsafe.agents.policy import Policy
from gridsafe.agents.scripted import SCRIPTS, ScriptedPolicy
from gridsafe.agents.training_folder import find_weights
from gridsafe.errors import InputError, require_extra, unknown
from gridsafe_llm.settings import MachineSettings, PolicySettings

SOLVED = ("best_return", "best_performance")
NAMES = (*SCRIPTS, *SOLVED, "hf:NAME_OR_FOLDER", "a run's folder")


def load_policy(
    policy: str | Path, machine: MachineSettings, overrides: dict[str, Any], progress: bool
) -> tuple[str, Policy]:
    """A name for the policy that does not depend on the working directory, and the policy."""
    name = str(policy)
    if name.startswith("hf:"):
        settings = PolicySettings(**overrides)
        require_extra("llm")
        from gridsafe_llm.loading import model_source
        from gridsafe_llm.stored import pretrained_policy

        model = model_source(name.removeprefix("hf:"))
        return f"hf:{model}", pretrained_policy(model, settings, machine)

    player: Policy
    if policy in SCRIPTS:
        player = ScriptedPolicy(name)
    elif policy in SOLVED:
        from gridsafe_baselines.solver.policy import SolvedPolicy

        player = SolvedPolicy(name, progress)
    elif Path(policy).is_dir():
        name = str(Path(policy).resolve())
        manifest, weights = find_weights(Path(policy))
        if manifest["kind"] == "train":
            require_extra("llm")
            from gridsafe_llm.stored import TrainingRun

            return name, TrainingRun(Path(policy)).policy(machine, **overrides)
        from gridsafe_baselines.training import stored_policy

        player = stored_policy(manifest, weights)
    else:
        raise unknown("policy or run folder", name, NAMES)
    if overrides:
        raise InputError(f"{', '.join(overrides)} can only be set for a language model, not for {name}.")
    return name, player
