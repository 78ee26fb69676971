"""A training run's `run.json`, by which it is known when it is resumed."""

from pathlib import Path
from typing import Any

import torch

from gridsafe.rewards.function import RewardFunction
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe.runs.folder import RunFolder, short_hash
from gridsafe.runs.locating import run_around
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.local.stored import TrainingRun
from gridsafe_llm.models.hashes import describe_model, files_digest
from gridsafe_llm.models.loading import choose_dtype, model_source
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experiment import Experiment
from gridsafe_llm.training.trainable import load_initial


def describe_run(
    experiment: Experiment, folder: RunFolder, trainer: str, device: torch.device
) -> tuple[Experiment, dict[str, Any]]:
    """Returns the experiment with its dtype decided, and the part of `run.json` that needs no model.

    Another run's folder is refused here already, before a model is loaded.
    """
    envs, eval_envs, settings = experiment
    # A run keeps the dtype that it began with, whichever device resumes it.
    dtype = folder.stored_settings().get("dtype", "auto") if settings.dtype == "auto" else settings.dtype
    settings = settings.replace(model=model_source(settings.model), dtype=choose_dtype(dtype, device))
    description = {
        "kind": "train",
        "trainer": trainer,
        **({"envs": [env.describe() for env in envs]} if envs[1:] else {"env": envs[0].describe()}),
        "eval_envs": [env.describe() for env in eval_envs] or None,
        "settings": settings.model_dump(mode="json"),
        "reward": RewardFunction(settings.reward).describe() if settings.reward else None,
        "parent": _describe_parent(settings),
    }
    folder.check_same(description, experiment.free_on_resume)
    return experiment._replace(settings=settings), description


def _describe_parent(settings: TrainSettings) -> dict[str, Any] | None:
    if settings.parent is None:
        return None
    if settings.parent_adapter:
        # This refuses a base model that is no longer the one that the adapter was trained on.
        TrainingRun(Path(settings.parent)).load(settings)
    checkpoints = Checkpoints(run := Path(str(run_around(weights := Path(settings.parent)))))
    step = next((n for n in checkpoints.steps() if checkpoints.path(n) == weights), checkpoints.latest())
    return {"run": str(run), "step": step, "weights": short_hash(files_digest(weights))}


def describe_prompts(experiment: Experiment, model: LocalModel) -> tuple[dict[str, Any], int]:
    """Returns the prompts for `run.json`, and the most tokens that a conversation can have.

    It refuses an env that the model cannot play, in training or in evaluation.
    """
    envs, eval_envs, settings = experiment
    differs = eval_envs or settings.eval_system is not None
    plays = [(settings, env) for env in envs]
    prompts, longest = [], 0
    for own, env in [
        *plays,
        *((settings.for_evaluation(), env) for env in experiment.scored_envs if differs),
    ]:
        (policy := LocalPolicy(model, own, env)).check_fits(env)
        longest = max(longest, policy.longest_conversation(env))
        prompts.append(policy.describe_prompt())
    of_training: dict[str, Any] = {"prompts": prompts[: len(envs)]} if envs[1:] else prompts[0]
    return of_training | {"eval_prompts": prompts[len(envs) :] or None}, longest


def rehearse(
    experiment: Experiment, folder: RunFolder, trainer: str, device: torch.device
) -> tuple[Experiment, dict[str, Any], int]:
    """Checks a run with its model on the CPU, and stores nothing.

    It returns the experiment with its dtype decided, its whole `run.json`, and a context that it will fit in.
    """
    experiment, description = describe_run(experiment, folder, trainer, device)
    module, tokenizer = load_initial(experiment.settings)
    prompts, longest = describe_prompts(
        experiment, model := LocalModel(module, tokenizer, experiment.settings.dtype)
    )
    description |= describe_model(module) | prompts
    folder.check_same(description, experiment.free_on_resume)
    # With room for a board or a reply that takes more tokens than the estimate.
    return experiment, description, min(2 * longest, model.context or 2 * longest)
