"""verl's FSDP2 engine, with GridSafe's logits, loss and checkpoints. verl imports it in every worker."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from peft import load_peft_weights
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.distributed.checkpoint import state_dict as sharded
from verl.utils import tensordict_utils as tu
from verl.utils.device import get_device_id, get_device_name
from verl.utils.distributed import initialize_global_process_group_ray
from verl.utils.model import get_hf_auto_model_class
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from gridsafe import GridSafeError
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.models.loading import load_pretrained, save_pretrained
from gridsafe_llm.models.memory import out_of_memory
from gridsafe_llm.training.experience import Experience
from gridsafe_llm.training.learner import FEWER_TOKENS
from gridsafe_llm.training.loss import batch_loss
from gridsafe_llm.training.trainable import OPTIMIZER_FILE, needs_initial_copy, with_adapter
from gridsafe_verl.batches import as_rows, only_row
from gridsafe_verl.job import current_job
from gridsafe_verl.rollout import Link

# verl would name the backend "cpu:gloo,cpu:gloo", which torch refuses.
if get_device_name() == "cpu" and "RANK" in os.environ:
    initialize_global_process_group_ray(backend="gloo")


@EngineRegistry.register(
    model_type="language_model", backend="fsdp2", device=["cuda", "cpu"], vendor="gridsafe"
)
class GridSafeEngine(FSDPEngineWithLMHead):
    def initialize(self) -> None:
        super().initialize()
        settings = current_job().settings
        # Exact KL needs the initial model's logits here, beside the policy's.
        self._initial = None
        if needs_initial_copy(settings):
            module = (
                self._build_lora_module(self._build_module()) if settings.lora_rank else self._build_module()
            )
            self._initial = self._build_fsdp_module(module.requires_grad_(False)).eval()

    def _build_module(self) -> Any:
        """Where full weights are trained, this merges a parent's adapter into them."""
        module, settings = super()._build_module(), current_job().settings
        return module if settings.lora_rank else with_adapter(module, settings)

    def _build_lora_module(self, module: Any) -> Any:
        """Adds GridSafe's adapter, which unlike verl's is seeded and is in float32."""
        module.enable_input_require_grads()
        # The adapter's config is to name the model as the user did, and not by its place in the cache.
        module.name_or_path = current_job().settings.model
        return with_adapter(module, current_job().settings)

    # Made at the first update, when the weights are on their device, and kept, as each tries a tree once.
    @cached_property
    def _model(self) -> LocalModel:
        return LocalModel(self.module, self.model_config.tokenizer, current_job().settings.dtype)

    @cached_property
    def _reference(self) -> LocalModel:
        model = self._model
        return LocalModel(self._initial, model.tokenizer, model.dtype) if self._initial else model

    def train_batch(self, data: Any, loss_function: Any) -> Any:
        settings, schedule = current_job().settings, tu.get(data, "schedule")
        for group in self.optimizer.param_groups:
            group["lr"] = settings.learning_rate * schedule
        _stop_dropout(self.module)
        shares = only_row(data)
        micro_batches = [each for share in shares.items() for each in self._micro_batches(*share)]
        # What this prepares is the same whatever the answers are.
        prepared = self._model.answering(next(iter(shares))).prepared()
        with prepared, out_of_memory("computing the gradient", FEWER_TOKENS):
            return super().train_batch(as_rows(micro_batches, schedule=schedule), loss_function)

    def _micro_batches(self, answer_ids: tuple[int, ...], share: Experience) -> list[tuple[Any, ...]]:
        """FSDP needs every rank to make as many passes, so some ranks add passes that count for nothing."""
        model, tokens = self._model.answering(answer_ids), current_job().settings.micro_batch_tokens
        batches = list(model.separate_batches(share.sequences, share.positions, tokens))
        most = torch.tensor(len(batches), device=get_device_id())
        dist.all_reduce(most, dist.ReduceOp.MAX, self.get_data_parallel_group())
        batches += list(model.batches([np.zeros(1, np.int64)], [[]])) * (int(most) - len(batches))
        return [(answer_ids, batch, share.samples.at(batch.places)) for batch in batches]

    def forward_step(
        self, micro_batch: Any, loss_function: Any, forward_only: bool
    ) -> tuple[Tensor, dict[str, Any]]:
        settings, (answer_ids, batch, samples) = current_job().settings, only_row(micro_batch)
        initial_logits = None
        if settings.kl_weight:
            with torch.no_grad(), _without_adapter(self.module):
                initial_logits = self._reference.answering(answer_ids).logits(batch)
        logits = self._model.answering(answer_ids).logits(batch)
        loss, stats = batch_loss(samples, logits, initial_logits, settings, tu.get(micro_batch, "schedule"))
        # FSDP averages the ranks' gradients, and each has only its part of a sum.
        loss = loss * self.get_data_parallel_size()
        return loss, {"loss": loss.item(), "metrics": {"stats": pickle.dumps(stats)}}

    def _trained(self) -> dict[str, Any]:
        return {name: weights for name, weights in self.module.named_parameters() if weights.requires_grad}

    def get_per_tensor_param(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not Link.is_in_use:
            return super().get_per_tensor_param(*args, **kwargs)
        return (
            (name, w.detach().to(get_device_id()).full_tensor()) for name, w in self._trained().items()
        ), None

    def save_checkpoint(self, local_path: str, *args: Any, **kwargs: Any) -> None:
        """Saves whole weights, as `gridsafe train` saves them, so that any number of ranks can resume."""
        options = sharded.StateDictOptions(full_state_dict=True, cpu_offload=True, ignore_frozen_params=True)
        with self.train_mode():
            weights, moments = sharded.get_state_dict(self.module, self.optimizer, options=options)
        if self.rank == 0:
            if not all(torch.as_tensor(tensor).isfinite().all() for tensor in weights.values()):
                raise GridSafeError("A weight is NaN or infinite. The last checkpoint is whole.")
            save_pretrained(self.module, self.model_config.tokenizer, Path(local_path), state_dict=weights)
            torch.save(moments, Path(local_path) / OPTIMIZER_FILE)
        dist.barrier()

    def load_checkpoint(self, local_path: str, *args: Any, **kwargs: Any) -> None:
        settings = current_job().settings
        if settings.lora_rank:
            stored = load_peft_weights(local_path, device="cpu")
            weights = {name: stored[name.replace(".default.", ".")] for name in self._trained()}
        else:
            # verl's class of model may be a multimodal wrapper, which has other names for the weights.
            kind = get_hf_auto_model_class(self.model_config.hf_config)
            weights = load_pretrained(local_path, "float32", settings, kind)[0].state_dict()
        moments = torch.load(Path(local_path) / OPTIMIZER_FILE, "cpu", weights_only=True)
        options = sharded.StateDictOptions(full_state_dict=True, strict=not settings.lora_rank)
        with self.train_mode():
            sharded.set_state_dict(
                self.module,
                self.optimizer,
                model_state_dict=weights,
                optim_state_dict=moments,
                options=options,
            )


def _stop_dropout(model: Any) -> None:
    """The policy that is trained must be the one that sampled. Only checkpointing needs training mode."""
    for module in model.modules():
        module.training = getattr(module, "gradient_checkpointing", False)
        for name, value in list(vars(module).items()):
            if name.endswith(("dropout", "layerdrop")) and isinstance(value, float):
                setattr(module, name, 0.0)


@contextmanager
def _without_adapter(model: Any) -> Iterator[None]:
    """peft's own switch changes `requires_grad`, on whichever copy of a weight FSDP has put in place."""
    layers = [(module, module.scaling) for module in model.modules() if isinstance(module, LoraLayer)]
    for layer, scaling in layers:
        layer.scaling = dict.fromkeys(scaling, 0.0)
    try:
        yield
    finally:
        for layer, scaling in layers:
            layer.scaling = scaling
