"""The checks of `gpu_check.py`, which runs this once for each, with a size and the file for the verdict."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import load_peft_weights
from transformers import AutoModelForCausalLM, Qwen3Config

from common import peak_gib
from gridsafe import EnvSpec, GridSafeError
from gridsafe.devices import choose_device
from gridsafe_llm.models.loading import choose_dtype, save_pretrained
from gridsafe_llm.models.tiny import build_tokenizer
from gridsafe_llm.objectives import dr_grpo_advantages
from gridsafe_llm.settings import TrainSettings, read_train_config
from gridsafe_llm.training.advantages import learnt_reward
from gridsafe_llm.training.experience import Experience, gather_experience
from gridsafe_llm.training.experiment import Experiment
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.loss import batch_loss
from gridsafe_llm.training.run import train
from step_cost import product_rate, qwen3_shape, time_step, time_token

Verdict = dict[str, Any]


class Size(NamedTuple):
    device: str
    env: str
    shape: dict[str, int]
    # Where its settings differ from the paper's.
    changes: dict[str, Any]


_SMALL_STEP = {"groups": 2, "group_size": 4}
SIZES = {
    "full": Size("cuda", "Maze", qwen3_shape(151_936, 36, 2560, 9728, 32, 128), {}),
    "toy": Size("cpu", "Maze:max_steps=4", qwen3_shape(1024, 4, 32, 64, 4, 8), _SMALL_STEP),
}
# The most that a gradient may differ from that of plain passes in float32, as a share of its norm. A group's
# terms nearly cancel in a random model, which magnifies rounding.
_GRADIENT_LIMIT = 0.01
# The most that the sampler's log-probabilities may differ from the trainer's, on average.
_GAP_LIMIT = 0.05


class Checks:
    def __init__(self, size: Size, folder: Path) -> None:
        self._size, self._folder, self._env = size, folder, EnvSpec.parse(size.env)
        self._device = choose_device(size.device)

    def _settings(self, **changes: Any) -> TrainSettings:
        """The paper's, whose bfloat16 is what auto means on a GPU."""
        own = {"model": str(self._folder / "model"), "device": self._size.device, "eval_episodes": 0}
        own["dtype"] = choose_dtype("auto", self._device)
        return TrainSettings(**read_train_config("paper") | own | self._size.changes | changes)

    def model(self) -> Verdict:
        """Saves the model that the other checks load. It has the tiny model's tokenizer."""
        tokenizer = build_tokenizer()
        config = Qwen3Config(
            **self._size.shape, tie_word_embeddings=True, eos_token_id=tokenizer.eos_token_id
        )
        torch.manual_seed(0)
        with self._device:
            model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        save_pretrained(model, tokenizer, self._folder / "model")
        return _verdict(
            True,
            device=torch.cuda.get_device_name() if self._device.type == "cuda" else "cpu",
            parameters=model.num_parameters(),
            versions={name: metadata.version(name) for name in ("torch", "transformers", "peft")},
        )

    def gradients(self) -> Verdict:
        """A tree that needs several passes, beside one plain pass for each conversation."""
        settings = self._settings(**_SMALL_STEP, dtype="float32", micro_batch_tokens=1)
        learner = Learner(settings)
        torch.manual_seed(0)
        with torch.no_grad():
            # Half of an adapter starts at 0, which would leave the other half without a gradient.
            for weights in learner.model.parameters:
                weights += 1e-3 * torch.randn_like(weights)
        whole, found = self._experience(learner), []
        # The first budget turns gradient checkpointing on, and the second just does not.
        for tokens in (1, max(map(len, whole.sequences))):
            learner.settings = settings.replace(micro_batch_tokens=tokens)
            passes = len(list(learner.backward(whole, schedule=1)))
            found.append(_take_gradient(learner))
        for ((ids, positions, answer_ids),), samples in (whole.part([row]) for row in range(len(whole.rows))):
            logits = learner.model.module(input_ids=torch.as_tensor(ids[None], device=self._device)).logits[0]
            batch_loss(samples, logits[positions][:, list(answer_ids)], None, settings, 1)[0].backward()
        expected = _take_gradient(learner)
        error = max(_relative_error(each, expected) for each in found)
        on_tree = learner.model.answering(answer_ids).reads_trees
        return _verdict(on_tree and error < _GRADIENT_LIMIT, on_tree=on_tree, passes=passes, error=error)

    def _experience(self, learner: Learner) -> Experience:
        """Plays one step, and gives each episode's turns its return minus the mean as their advantage."""
        trajectories = learner.collect(step_groups([self._env], learner.settings, 0, {}))
        rewards = [
            [learnt_reward(turn, learner.settings) for turn in episode.turns] for episode, _ in trajectories
        ]
        return gather_experience(trajectories, dr_grpo_advantages(rewards))

    def memory(self) -> Verdict:
        """With too little room, a step turns to checkpointing. With none, the error names a setting."""
        learner = Learner(self._settings(**_SMALL_STEP, micro_batch_tokens=8192))
        experience, said = self._experience(learner), ""
        learner.update(experience, schedule=1)
        with _room(self._device) as needed:
            learner.update(experience, schedule=1)
        with _room(self._device, 0.6 * needed[0]) as with_checkpointing:
            learner.update(experience, schedule=1)
        try:
            with _room(self._device, 0.001 * needed[0]):
                learner.update(experience, schedule=1)
        except GridSafeError as error:
            said = str(error)
        sizes = {"needed_gib": needed[0] / 2**30, "used_gib": with_checkpointing[0] / 2**30}
        return _verdict("Lower micro_batch_tokens" in said, **sizes, error=said)

    def free_text(self) -> Verdict:
        """A step in free text, and what sampling costs beside the forward pass."""
        text = {"reply": "text", "max_tokens": 4, "history": 0, "equalized_entropy_weight": 0}
        learner = Learner(self._settings(**_SMALL_STEP, **text))
        gap = time_step(learner, self._env, 0).metrics["mean_log_prob_gap"]
        cost, plans = time_token(learner.model.answering(())), torch.backends.cuda.cudnn_sdp_enabled()
        share = cost.sampling / cost.forward
        # The toy's forward pass is too short to measure against.
        is_cheap = share < 0.1 or self._device.type == "cpu"
        return _verdict(
            gap < _GAP_LIMIT and is_cheap and not plans, sampling_share=share, mean_log_prob_gap=gap
        )

    def resume(self) -> Verdict:
        """One step and then another, beside two at once. float32 keeps a GPU's rounding out of the way."""
        for name, steps in (("whole", 2), ("parts", 1), ("parts", 2)):
            settings = self._settings(**_SMALL_STEP, dtype="float32", steps=steps, keep_every=0)
            train(
                Experiment([self._env], [], settings.for_training([self._env.world])),
                self._folder / name,
                progress=False,
            )
        parts, whole = (
            torch.cat([w.flatten() for key, w in sorted(adapter.items()) if "lora_B" in key])
            for adapter in (
                load_peft_weights(str(self._folder / n / "model"), "cpu") for n in ("parts", "whole")
            )
        )
        error = _relative_error(parts, whole)
        return _verdict(error < 0.05, error=error)

    def steps(self) -> Verdict:
        """Two steps of the paper's config. The figures are the second's, as the first warms up."""
        learner = Learner(settings := self._settings())
        costs = [time_step(learner, self._env, step) for step in range(2)]
        gib = torch.cuda.max_memory_allocated() / 2**30 if self._device.type == "cuda" else peak_gib()
        gap, peak = (
            max(cost.metrics["mean_log_prob_gap"] for cost in costs),
            product_rate(self._device, settings.dtype),
        )
        return _verdict(
            gap < _GAP_LIMIT and all(cost.metrics["grad_norm"] > 0 for cost in costs),
            dtype=settings.dtype,
            episodes=settings.groups * settings.group_size,
            tree_tokens=costs[1].tree_tokens,
            step_seconds=costs[1].seconds,
            peak_memory_gib=gib,
            peak_tflops=peak / 1e12,
            share_of_peak=costs[1].flop / costs[1].seconds / peak,
            mean_log_prob_gap=gap,
        )

    def verl(self) -> Verdict:
        """`gridsafe-verl check` on verl's engine, with transformers as the sampler. It raises if it fails."""
        if not util.find_spec("verl"):
            return {"verdict": "skipped", "cause": "verl is not installed."}
        from gridsafe_verl.check import check

        backend = "transformers" if self._device.type == "cuda" else "cpu"
        own = [f"gridsafe.model={self._folder / 'model'}", f"gridsafe.env={self._size.env}"]
        check(["recipe=paper_maze", f"backend={backend}", "trainer.n_gpus_per_node=1", *own])
        return _verdict(True)


@contextmanager
def _room(device: torch.device, limit: float = math.inf) -> Iterator[list[int]]:
    """Meanwhile only `limit` more bytes can be had. The list that it yields gains the most used."""
    used = [0]
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before, total = torch.cuda.memory_allocated(), torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(1.0, (torch.cuda.memory_reserved() + limit) / total))
        yield used
        used[0] = torch.cuda.max_memory_allocated() - before
        return

    # A CPU has no such limit, so there it holds for the activations that are kept for the backward pass.
    def keep(tensor: torch.Tensor) -> torch.Tensor:
        used[0] += tensor.nbytes
        if used[0] > limit:
            used[0] = 0
            raise torch.OutOfMemoryError
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        yield used


def _take_gradient(learner: Learner) -> torch.Tensor:
    gradient = torch.cat([weights.grad.flatten() for weights in learner.model.parameters])
    learner.model.module.zero_grad()
    return gradient


def _relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    return ((found - expected).norm() / expected.norm()).item()


def _verdict(passed: bool, **figures: Any) -> Verdict:
    rounded = {name: float(f"{value:.3g}") for name, value in figures.items() if isinstance(value, float)}
    return {"verdict": "pass" if passed else "fail", **figures, **rounded}


if __name__ == "__main__":
    result = Path(sys.argv[2])
    result.write_text(json.dumps(getattr(Checks(SIZES[sys.argv[1]], result.parent), result.stem)()))
