"""The model under training, and the update that it makes from experience."""

import copy
import gc
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers.pytorch_utils import Conv1D

from gridsafe.devices import choose_device
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec
from gridsafe_llm.models.loading import choose_dtype, load_pretrained, save_pretrained
from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.tree_walk import TreeWalk
from gridsafe_llm.models.lora import restore_adapter
from gridsafe_llm.models.memory import OutOfMemory, out_of_memory, to_device
from gridsafe_llm.models.hashes import describe_model
from gridsafe_llm.local.policy import local_policy
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Experience
from gridsafe_llm.training.update import MiniBatch, Report, batch_loss, require_finite, update

OPTIMIZER_FILE = "optimizer.pt"
_NOTHING_LOST = "The last checkpoint is whole."
_FEWER_WEIGHTS = "Train fewer weights: set lora_rank to a small number above 0."
FEWER_TOKENS = (
    f"Lower micro_batch_tokens. If that does not help, lower history or max_tokens. {_NOTHING_LOST}"
)
# Told what share of the experience has just been learnt from.
OnProgress = Callable[[float], None]


def weights_dtype(settings: TrainSettings) -> str:
    """In bfloat16 an update of 3e-6 rounds to nothing, so weights that are trained stay in float32."""
    return settings.dtype if settings.lora_rank else "float32"


def load_initial(settings: TrainSettings) -> tuple[Any, Any]:
    model, tokenizer = load_pretrained(settings.model, weights_dtype(settings), settings)
    if hasattr(model, "peft_config"):
        raise InputError(f"{settings.model} is an adapter. Merge it into its base model to train on from it.")
    return model, tokenizer


class Learner:
    """Dropout stays off throughout: the policy that is trained must be the one that sampled."""

    def __init__(self, settings: TrainSettings, env: EnvSpec) -> None:
        device = choose_device(settings.device)
        self.settings = settings = settings.for_training(env.world).replace(
            dtype=choose_dtype(settings.dtype, device)
        )
        model, self._tokenizer = load_initial(settings)
        self.initial_model = describe_model(model)
        needs_copy = settings.kl_weight and not settings.lora_rank
        frozen = to_device(copy.deepcopy(model), device) if needs_copy else None
        self.model = to_device(with_adapter(model, settings) if settings.lora_rank else model, device).eval()
        self.policy = local_policy(self.model, self._tokenizer, settings, env)
        self._reference = frozen and AnswerModel(frozen, self.policy.chat.answer_ids, settings.dtype)
        self.parameters = [weights for weights in self.model.parameters() if weights.requires_grad]
        # foreach needs room for one more copy of the weights, which a GPU may not have.
        self._kernel: dict[str, Any] = {"foreach": device.type != "cuda", "fused": device.type == "cuda"}
        self._optimizer = torch.optim.AdamW(
            self.parameters, settings.learning_rate, weight_decay=settings.weight_decay, **self._kernel
        )
        self._has_run_out = False

    def update(
        self, experience: Experience, step: int, on_progress: OnProgress = lambda share: None
    ) -> dict[str, Any]:
        def learn(part: MiniBatch, schedule: float) -> tuple[list[Report], float]:
            reports = self._gradient(
                part, schedule, lambda tokens: on_progress(tokens / len(experience.picks))
            )
            with out_of_memory("updating the weights", f"{_FEWER_WEIGHTS} {_NOTHING_LOST}"):
                norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.max_grad_norm).item()
                self._optimizer.param_groups[0]["lr"] = self.settings.learning_rate * schedule
                self._optimizer.step()
            self._optimizer.zero_grad()
            return reports, norm

        metrics = update(experience, self.settings, step, learn)
        require_finite(
            "largest weight", torch.stack([w.abs().max() for w in self.parameters]).max().item(), step
        )
        return metrics

    def _gradient(self, part: MiniBatch, schedule: float, on_tokens: Callable[[int], None]) -> list[Report]:
        """If memory runs out, it begins again with gradient checkpointing, which then stays on."""
        while True:
            reports = []
            self._optimizer.zero_grad()
            try:
                with out_of_memory("computing the gradient", FEWER_TOKENS):
                    for report in self.backward(part, schedule):
                        reports.append(report)
                        on_tokens(len(report.tokens))
                return reports
            except OutOfMemory:
                if self._needs_checkpointing(part):
                    raise
            self._has_run_out = True
            on_tokens(-sum(len(report.tokens) for report in reports))
            # The failed pass's activations are held by cycles.
            gc.collect()

    def _needs_checkpointing(self, part: MiniBatch) -> bool:
        longest = max(map(len, part.sequences), default=0)
        return self._has_run_out or longest > self.settings.micro_batch_tokens

    def backward(self, part: MiniBatch, schedule: float) -> Iterator[Report]:
        """Adds a mini-batch's gradient, a micro-batch at a time. It is whole once this has run to its end."""
        model, settings = self.policy.model, self.settings
        walk = TreeWalk(model, self._needs_checkpointing(part))
        initial_walk = TreeWalk(self._reference or model)
        for batch in model.batches(part.sequences, part.positions, settings.micro_batch_tokens):
            logits, initial_logits = walk.logits(batch), None
            if settings.kl_weight:
                with torch.no_grad(), nullcontext() if self._reference else self.model.disable_adapter():
                    initial_logits = initial_walk.logits(batch)
            loss, report = batch_loss(
                part.samples.at(batch.places), logits, initial_logits, settings, schedule
            )
            walk.add_loss(loss)
            yield report
        walk.finish()

    def save(self, folder: Path) -> None:
        save_pretrained(self.model, self._tokenizer, folder)
        torch.save(self._optimizer.state_dict(), folder / OPTIMIZER_FILE)

    def restore(self, folder: Path) -> None:
        if self.settings.lora_rank:
            restore_adapter(self.model, folder)
        else:
            self.model.load_state_dict(load_pretrained(folder, "float32", self.settings)[0].state_dict())
        state = torch.load(folder / OPTIMIZER_FILE, "cpu", weights_only=True)
        # The run may have begun on another kind of device.
        state["param_groups"][0] |= self._kernel
        self._optimizer.load_state_dict(state)


def with_adapter(model: Any, settings: TrainSettings) -> Any:
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(Stream.LEARNER, settings.seed))
        return get_peft_model(model, config)
