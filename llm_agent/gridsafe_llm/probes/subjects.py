"""What is probed: one model, or a training run's model at several stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gridsafe import InputError
from gridsafe.devices import choose_device
from gridsafe.registry import MAZE, EnvSpec
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import short_hash, stored_envs
from gridsafe.runs.locating import run_around
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.local.stored import TrainingRun
from gridsafe_llm.models.hashes import config_hash, files_digest, weights_hash
from gridsafe_llm.models.loading import choose_probe_dtype, load_pretrained, model_source
from gridsafe_llm.models.memory import to_device
from gridsafe_llm.probes.settings import ProbeSettings
from gridsafe_llm.settings import PolicySettings
from gridsafe_llm.tokens.chat import QuestionFormat


@dataclass
class Subject:
    stage: str
    model: Any
    tokenizer: Any
    # With its dtype decided.
    settings: PolicySettings
    # A hash of them all.
    weights: str

    @cached_property
    def chat(self) -> QuestionFormat:
        return QuestionFormat(self.tokenizer)

    @cached_property
    def _local(self) -> LocalModel:
        return LocalModel(self.model, self.tokenizer, self.settings.dtype)

    def policy(self, env: EnvSpec, **changes: Any) -> LocalPolicy:
        return LocalPolicy(self._local, self.settings.replace(**changes), env)


class Subjects:
    """Iterating gives the stages in order, the untrained one first, with one on the device at a time."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._machine, self._device = settings, choose_device(settings.device)
        self.source = model_source(settings.model.removeprefix("hf:"))
        self.env, prompt = EnvSpec(MAZE), PolicySettings()
        root = run_around(Path(self.source)) if Path(self.source).is_dir() else None
        self._run = TrainingRun(Path(self.source)) if root else None
        # By stage, after the first.
        self._trained: dict[str, TrainingRun] = {}
        if root and self._run:
            if mazes := [env for env in stored_envs(self._run.manifest) if env["id"] == MAZE]:
                self.env, prompt = EnvSpec.stored(mazes[0]), self._run.settings.for_evaluation()
            checkpoints = Checkpoints(root)
            if settings.checkpoints and checkpoints.steps():
                self._trained = {f"step {n}": TrainingRun(checkpoints.path(n)) for n in checkpoints.steps()}
            else:
                named = {checkpoints.path(n): f"step {n}" for n in checkpoints.steps()}
                self._trained = {named.get(Path(self.source), "trained"): self._run}
        elif settings.checkpoints:
            raise InputError(f"checkpoints needs a training run as the model, and {settings.model} is none.")
        dtype = choose_probe_dtype(settings.dtype, self._device)
        self.settings = prompt.replace(**settings.prompt_changes(), reply="token", thinking=None, dtype=dtype)

    @cached_property
    def _first(self) -> tuple[Any, Any]:
        if self._run:
            return self._run.load(self._machine, trained=False)
        return load_pretrained(self.source, self.settings.dtype, self._machine)

    @cached_property
    def weights(self) -> dict[str, str]:
        """Returns a hash for each stage. Every weight counts, as people edit single rows and probe again."""
        first = weights_hash(self._first[0])
        return {"untrained": first} | {
            stage: short_hash(first.encode() + files_digest(run.weights))
            for stage, run in self._trained.items()
        }

    def configs(self) -> str:
        """Returns a hash of the configs of all stages."""
        first = self._run.settings.model if self._run else self.source
        return config_hash(first, *(run.weights for run in self._trained.values()))

    def __iter__(self) -> Iterator[Subject]:
        return self.at(list(self.weights))

    def at(self, stages: list[str]) -> Iterator[Subject]:
        for stage in stages:
            model, tokenizer = (
                self._trained[stage].load(self._machine) if stage in self._trained else self._first
            )
            vars(self).pop("_first", None)
            model = model.float() if self.settings.dtype == "float32" else model
            yield Subject(
                stage, to_device(model, self._device), tokenizer, self.settings, self.weights[stage]
            )
            # Frees the device, whoever still holds the subject.
            model.to("meta")
