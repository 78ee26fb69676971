"""Policies from a model's name or folder, or from a training run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gridsafe import EnvSpec, InputError
from gridsafe.devices import choose_device
from gridsafe.runs.checkpoints import opening
from gridsafe.runs.folder import stored_envs
from gridsafe.runs.locating import find_weights
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.models.hashes import describe_model
from gridsafe_llm.models.loading import choose_dtype, load_pretrained, model_source
from gridsafe_llm.models.lora import load_adapter
from gridsafe_llm.models.memory import to_device
from gridsafe_llm.settings import MachineSettings, PolicySettings, TrainSettings

# A loaded model, which makes a policy for each env.
Policies = Callable[[EnvSpec], LocalPolicy]


def pretrained_policies(name: str, settings: PolicySettings, machine: MachineSettings) -> Policies:
    device = choose_device(machine.device)
    model, tokenizer = load_pretrained(model_source(name), choose_dtype(settings.dtype, device), machine)
    return partial(LocalPolicy, LocalModel(to_device(model, device), tokenizer, settings.dtype), settings)


class TrainingRun:
    """A stored run's model.

    The path is the run, for its latest checkpoint, or its `model` or a checkpoint.
    """

    def __init__(self, path: Path) -> None:
        self.manifest, self.weights = find_weights(path)
        if self.manifest["kind"] != "train":
            raise InputError(
                f"{path} belongs to `gridsafe {self.manifest['kind']}`, and holds no language model."
            )
        self.settings = TrainSettings(**self.manifest["settings"])

    def policy(self, machine: MachineSettings, trained: bool = True) -> LocalPolicy:
        """Returns the policy for the env that the run trained in, or for the first of several."""
        return self.policies(machine, trained)(EnvSpec.stored(stored_envs(self.manifest)[0]))

    def policies(self, machine: MachineSettings, trained: bool = True, **overrides: Any) -> Policies:
        """Makes policies with the prompt and sampling settings of the run's evaluations, apart from
        `overrides`."""
        device = choose_device(machine.device)
        settings = self.settings.for_evaluation().replace(**overrides)
        model, tokenizer = self.load(machine, trained)
        if choose_dtype(settings.dtype, device) == "float32":
            model = model.float()
        return partial(LocalPolicy, LocalModel(to_device(model, device), tokenizer, settings.dtype), settings)

    def load(self, machine: MachineSettings, trained: bool = True) -> tuple[Any, Any]:
        """Returns the model, on the CPU and with its weights as training held them, and its tokenizer."""
        dtype = self.settings.weights_dtype
        if trained and not self.settings.lora_rank:
            with opening(self.weights):
                model, tokenizer = load_pretrained(self.weights, dtype, machine)
        else:
            if Path(self.settings.model).is_absolute() and not Path(self.settings.model).is_dir():
                raise InputError(
                    f"This run started from {self.settings.model}, which is gone. If it has moved, put its "
                    "new path in run.json."
                )
            model, tokenizer = load_pretrained(self.settings.model, dtype, machine)
            if any(self.manifest.get(key, now) != now for key, now in describe_model(model).items()):
                raise InputError(
                    f"{self.settings.model} no longer holds the weights and config that this run began with."
                )
            if adapter := self.weights if trained else self.settings.parent_adapter:
                with opening(Path(adapter)):
                    model = load_adapter(model, adapter)
        return model, tokenizer
