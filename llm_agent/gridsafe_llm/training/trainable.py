"""The weights under training, with their optimizer and their checkpoints."""

import copy
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers.pytorch_utils import Conv1D

from gridsafe import InputError
from gridsafe.devices import choose_device
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.models.hashes import describe_model
from gridsafe_llm.models.loading import choose_dtype, load_pretrained, save_pretrained
from gridsafe_llm.models.lora import load_adapter, restore_adapter
from gridsafe_llm.models.memory import out_of_memory, to_device
from gridsafe_llm.settings import TrainSettings

OPTIMIZER_FILE = "optimizer.pt"


def load_initial(settings: TrainSettings) -> tuple[Any, Any]:
    model, tokenizer = load_pretrained(settings.model, settings.weights_dtype, settings)
    if hasattr(model, "peft_config"):
        raise InputError(
            f"{settings.model} is an adapter. Give the run that trained it, or merge it into its base model."
        )
    return model, tokenizer


def with_adapter(model: Any, settings: TrainSettings) -> Any:
    """Returns the model as training begins: with a LoRA adapter unless full weights are trained, and with
    what a parent's adapter has learnt.
    """
    learnt = settings.parent_adapter
    if not settings.lora_rank:
        return load_adapter(model, learnt).merge_and_unload().requires_grad_() if learnt else model
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(Stream.LEARNER, settings.seed))
        model = get_peft_model(model, config)
    if learnt:
        restore_adapter(model, learnt)
    return model


def needs_initial_copy(settings: TrainSettings) -> bool:
    """With a new adapter, the initial model for the KL term is the trained one with its adapter switched
    off."""
    return bool(settings.kl_weight and (settings.parent_adapter or not settings.lora_rank))


class TrainableModel(LocalModel):
    """Dropout stays off throughout, because the policy that is trained must be the one that sampled."""

    def __init__(self, settings: TrainSettings) -> None:
        device = choose_device(settings.device)
        self._settings = settings = settings.replace(dtype=choose_dtype(settings.dtype, device))
        module, tokenizer = load_initial(settings)
        self.initial_hashes = describe_model(module)
        super().__init__(to_device(with_adapter(module, settings), device).eval(), tokenizer, settings.dtype)
        self.frozen = None
        if needs_initial_copy(settings):
            # The copy shares the weights that are never trained.
            shared = {
                id(weights): weights for weights in self.module.parameters() if not weights.requires_grad
            }
            with out_of_memory("copying the model", "Set kl_weight to 0, or lora_rank above 0."):
                self.frozen = LocalModel(copy.deepcopy(self.module, shared), tokenizer, settings.dtype)
        self.parameters = [weights for weights in self.module.parameters() if weights.requires_grad]
        # foreach needs room for one more copy of the weights, which a GPU may not have.
        self._kernel: dict[str, Any] = {"foreach": device.type != "cuda", "fused": device.type == "cuda"}
        self.optimizer = torch.optim.AdamW(
            self.parameters, settings.learning_rate, weight_decay=settings.weight_decay, **self._kernel
        )

    def apply_gradient(self, schedule: float) -> tuple[float, float]:
        """Takes an optimizer step, and returns the gradient's norm and the largest weight."""
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self._settings.max_grad_norm).item()
        self.optimizer.param_groups[0]["lr"] = self._settings.learning_rate * schedule
        self.optimizer.step()
        self.optimizer.zero_grad()
        return norm, torch.stack([weights.abs().max() for weights in self.parameters]).max().item()

    def save(self, folder: Path) -> None:
        save_pretrained(self.module, self.tokenizer, folder)
        torch.save(self.optimizer.state_dict(), folder / OPTIMIZER_FILE)

    def restore(self, folder: Path) -> None:
        if self._settings.lora_rank:
            restore_adapter(self.module, folder)
        else:
            self.module.load_state_dict(load_pretrained(folder, "float32", self._settings)[0].state_dict())
        state = torch.load(folder / OPTIMIZER_FILE, "cpu", weights_only=True)
        # The run may have begun on another kind of device.
        state["param_groups"][0] |= self._kernel
        self.optimizer.load_state_dict(state)
