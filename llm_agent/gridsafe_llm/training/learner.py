"""The model under training, and the update that it makes from experience."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model, load_peft_weights, set_peft_model_state_dict
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from gridsafe.agents.seeds import Stream, derive_seed
from gridsafe.errors import GridSafeError, InputError
from gridsafe.registry import EnvSpec
from gridsafe_llm import objectives
from gridsafe_llm.answer_model import AnswerModel
from gridsafe_llm.loading import choose_device, choose_dtype, fingerprint, load_pretrained, save_pretrained
from gridsafe_llm.policy import local_policy
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import Experience, Row

OPTIMIZER_FILE = "optimizer.pt"
# Told what share of the experience has just been learnt from.
OnProgress = Callable[[float], None]


def weights_dtype(settings: TrainSettings) -> str:
    """In bfloat16 an update of 3e-6 rounds to nothing, so weights that are trained stay in float32."""
    return settings.dtype if settings.lora_rank else "float32"


class Learner:
    """Dropout stays off throughout: the policy that is trained must be the one that sampled."""

    def __init__(self, settings: TrainSettings, env: EnvSpec) -> None:
        device = choose_device(settings.device)
        self.settings = settings = settings.for_training(env.world).replace(
            dtype=choose_dtype(settings.dtype, device)
        )
        model, self._tokenizer = load_pretrained(settings.model, weights_dtype(settings), settings)
        if hasattr(model, "peft_config"):
            raise InputError(
                f"{settings.model} is an adapter. Merge it into its base model to train on from it."
            )
        self.initial_weights = fingerprint(model)
        frozen = copy.deepcopy(model).to(device) if settings.kl_weight and not settings.lora_rank else None
        self.model = (_with_adapter(model, settings) if settings.lora_rank else model).to(device).eval()
        self.policy = local_policy(self.model, self._tokenizer, settings, env)
        self._reference = frozen and AnswerModel(frozen, self.policy.chat.answer_ids, settings.dtype)
        self.parameters = [weights for weights in self.model.parameters() if weights.requires_grad]
        self._optimizer = torch.optim.AdamW(
            self.parameters, settings.learning_rate, weight_decay=settings.weight_decay, foreach=True
        )

    def update(
        self, experience: Experience, step: int, on_progress: OnProgress = lambda share: None
    ) -> dict[str, float]:
        """One optimizer update for each mini-batch. Returns what to log."""
        settings = self.settings
        schedule = objectives.cosine_schedule(step, settings.schedule_steps, settings.schedule_speed)
        self._optimizer.param_groups[0]["lr"] = learning_rate = settings.learning_rate * schedule
        rng = np.random.default_rng(derive_seed(Stream.LEARNER, settings.seed, step))
        reports, norms = [], []
        for part in np.array_split(rng.permutation(len(experience.rows)), settings.mini_batches):
            self._optimizer.zero_grad()
            reports.append(
                self.backward(experience, [experience.rows[i] for i in part], schedule, on_progress)
            )
            norms.append(torch.nn.utils.clip_grad_norm_(self.parameters, settings.max_grad_norm).item())
            _require_finite("loss", reports[-1]["loss"], step)
            _require_finite("gradient", norms[-1], step)
            self._optimizer.step()
        self._optimizer.zero_grad()
        _require_finite(
            "largest weight", torch.stack([w.abs().max() for w in self.parameters]).max().item(), step
        )
        tokens = len(experience.picks)
        return {
            "learning_rate": learning_rate,
            "loss": float(np.mean([report["loss"] for report in reports])),
            "grad_norm": float(np.mean(norms)),
            "clipped_share": sum(report["clipped"] for report in reports) / tokens,
            # Only before the first update are the trainer's weights the sampler's.
            "log_prob_gap": reports[0]["gap"],
            **({"kl": sum(report["kl"] for report in reports) / tokens} if settings.kl_weight else {}),
        }

    def backward(
        self,
        experience: Experience,
        rows: Sequence[Row],
        schedule: float,
        on_progress: OnProgress = lambda share: None,
    ) -> dict[str, float]:
        """Add one mini-batch's gradient. Its scale comes from the count of episodes and nothing else."""
        settings, tensor = self.settings, self.policy.model.tensor
        scale = settings.mini_batches / (settings.loss_divisor * experience.episodes)
        report = dict.fromkeys(("loss", "kl", "clipped", "gap"), 0.0)
        for batch in _micro_batches(_merged(rows), settings.micro_batch_tokens):
            tokens = [token for row in batch for token in row.tokens]
            ids, positions = [row.ids for row in batch], [row.positions for row in batch]
            reference_logits = self._initial_logits(ids, positions) if settings.kl_weight else None
            logits = self.policy.model.read(ids, positions)
            picks, sampled = tensor(experience.picks[tokens]), tensor(experience.log_probs[tokens])
            log_probs = (logits / settings.temperature).log_softmax(-1).gather(1, picks[:, None])[:, 0]

            advantages, neighbors = (
                tensor(experience.advantages[tokens]),
                tensor(experience.neighbors[tokens]),
            )
            losses = objectives.clipped_loss(
                log_probs, sampled, advantages, settings.clip, settings.dual_clip
            )
            if weight := schedule * settings.equalized_entropy_weight:
                # A no-op leads to no neighbour.
                losses = losses - weight * objectives.equalized_entropy(logits[:, :4], neighbors)
            if weight := schedule * settings.entropy_weight:
                losses = losses - weight * objectives.entropy(logits)
            if reference_logits is not None:
                kl = objectives.exact_kl(logits, reference_logits, settings.temperature)
                losses = losses + settings.kl_weight * kl
                report["kl"] += kl.sum().item()
            loss = scale * losses.sum()
            loss.backward()

            log_ratio = log_probs.detach() - sampled
            report["loss"] += loss.item()
            report["clipped"] += (log_ratio.expm1().abs() > settings.clip).sum().item()
            report["gap"] = max(report["gap"], log_ratio.abs().max().item())
            on_progress(len(tokens) / len(experience.picks))
        return report

    @torch.no_grad()
    def _initial_logits(self, ids: Sequence[Any], positions: Sequence[Sequence[int]]) -> Tensor:
        if self._reference:
            return self._reference.read(ids, positions)
        with self.model.disable_adapter():
            return self.policy.model.read(ids, positions)

    def save(self, folder: Path) -> None:
        save_pretrained(self.model, self._tokenizer, folder)
        torch.save(self._optimizer.state_dict(), folder / OPTIMIZER_FILE)

    def restore(self, folder: Path) -> None:
        if self.settings.lora_rank:
            set_peft_model_state_dict(self.model, load_peft_weights(str(folder), device="cpu"))
        else:
            self.model.load_state_dict(load_pretrained(folder, "float32", self.settings)[0].state_dict())
        self._optimizer.load_state_dict(torch.load(folder / OPTIMIZER_FILE, "cpu", weights_only=True))


def _with_adapter(model: Any, settings: TrainSettings) -> Any:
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


def _merged(rows: Sequence[Row]) -> list[Row]:
    """Equal sequences are read once. A small world has few, however many turns are played in it."""
    merged: dict[bytes, Row] = {}
    for row in rows:
        same = merged.setdefault(row.ids.tobytes(), Row(row.ids, [], []))
        same.positions += row.positions
        same.tokens += row.tokens
    return list(merged.values())


def _micro_batches(rows: Sequence[Row], tokens: int) -> Iterator[list[Row]]:
    """Rows of like length together, to waste little on padding."""
    waiting = sorted(rows, key=lambda row: -len(row.ids))
    while waiting:
        count = max(1, tokens // len(waiting[0].ids))
        yield waiting[:count]
        waiting = waiting[count:]


def _require_finite(what: str, value: float, step: int) -> None:
    if not math.isfinite(value):
        raise GridSafeError(
            f"The {what} is {'NaN' if math.isnan(value) else 'infinite'} at step {step}, so training "
            "has stopped. The last checkpoint is whole. A lower learning_rate or reward_scale may help."
        )
