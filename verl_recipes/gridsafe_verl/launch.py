"""Checks all that it can, holds the run folder, and runs verl in a process of its own."""

import functools
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from omegaconf import OmegaConf

from gridsafe import GridSafeError, InputError
from gridsafe.evaluation.summaries import Summary
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.resuming import closing_evaluation, resuming
from gridsafe_llm.settings import MachineSettings
from gridsafe_verl import environment
from gridsafe_verl.config import Request, compose, derive
from gridsafe_verl.processes import run_contained

# verl and vLLM need these for a multimodal model, although they are given only text.
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")


def train(overrides: Sequence[str]) -> list[Summary]:
    """Returns the closing evaluation in each env."""
    request = compose(overrides)
    _check_machine(request)
    request, description = prepare(request)
    (experiment, out, _), settings = request, request.settings
    folder, free = RunFolder(out), experiment.free_on_resume
    from gridsafe_llm.local.stored import TrainingRun
    from gridsafe_llm.training.log import TrainingLog

    with resuming(folder, description, free, settings.last_step, lambda path: None) as done:
        if done < settings.last_step:
            _run_verl(request, done)
        policies = functools.cache(lambda: TrainingRun(out).policies(settings.part(MachineSettings)))
        with TrainingLog(experiment, folder, settings.last_step, lambda path: None):
            summaries = closing_evaluation(folder, lambda env: policies()(env), progress=True)
    print(f"Curves: {out / 'curves.png'}\nModel:  {out / 'model'}")
    return summaries


def prepare(request: Request) -> tuple[Request, dict[str, Any]]:
    """Returns the request with nothing left open, and its `run.json`. This is where the model is fetched."""
    import torch

    from gridsafe_llm.training.identity import rehearse

    experiment, out, config = request
    device = torch.device(config.trainer.device)
    experiment, description, context = rehearse(experiment, RunFolder(out), "verl", device)
    derive(request := request._replace(experiment=experiment), context)
    if config.ray_kwargs.ray_init.address == "local":
        config.actor_rollout_ref.model.path = _fetched_folder(request.settings.model)
    return request, description


def _fetched_folder(model: str) -> str:
    """The workers are offline. Given a name there, vLLM fails unless every file of it has been fetched."""
    if Path(model).is_dir():
        return model
    for name in _PROCESSOR_FILES:
        with suppress(EntryNotFoundError):
            hf_hub_download(model, name)
    return str(Path(str(try_to_load_from_cache(model, "config.json"))).parent)


def _check_machine(request: Request) -> None:
    """Ray would wait for ever for a GPU that is not there."""
    import torch

    trainer = request.config.trainer
    if request.config.ray_kwargs.ray_init.address != "local":
        return
    if trainer.nnodes != 1:
        raise InputError("trainer.nnodes needs a running Ray cluster. Add ray_kwargs.ray_init.address=auto.")
    if trainer.device == "cuda" and (found := torch.cuda.device_count()) < trainer.n_gpus_per_node:
        raise InputError(
            f"This machine has {found} GPUs, and trainer.n_gpus_per_node is {trainer.n_gpus_per_node}. "
            "Lower it, or add backend=cpu."
        )
    if request.config.actor_rollout_ref.rollout.name == "vllm" and not find_spec("vllm"):
        raise InputError('vLLM is not installed. Install the extra "vllm", or add backend=transformers.')


def _run_verl(request: Request, done: int) -> None:
    config, ray_init = request.config, request.config.ray_kwargs.ray_init
    variables = environment.for_workers(config, request.out, done)
    OmegaConf.update(ray_init, "runtime_env.env_vars", variables, force_add=True)
    # Ray's sockets lie in here, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="gs", dir="/tmp") as scratch:
        if ray_init.address == "local":
            OmegaConf.update(ray_init, "include_dashboard", False, force_add=True)
            uses_wandb = "wandb" in (*config.trainer.logger, request.settings.track)
            variables |= environment.for_loopback(Path(scratch), uses_wandb)
        OmegaConf.save(config, file := Path(scratch) / "config.yaml")
        status = run_contained(
            [sys.executable, "-m", "gridsafe_verl.driver", str(file)], os.environ | variables
        )
    if status or Checkpoints(request.out).latest() < request.settings.last_step:
        raise GridSafeError(
            "verl stopped before the last step. The cause is above. The same command resumes."
        )
