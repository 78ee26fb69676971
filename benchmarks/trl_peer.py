"""A step of TRL's `GRPOTrainer` in a GridSafe world, with a `rollout_func` on transformers' `generate`."""

import os
import time
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any, cast

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "TRL_EXPERIMENTAL_SILENCE": "1"}

from datasets import Dataset
from transformers import PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from gridsafe import EnvSpec
from gridsafe.rollouts.policy import Episode, Policy
from gridsafe.rollouts.runner import Runner
from gridsafe_llm import TextEnv
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.text.policy import Reply
from gridsafe_llm.text.wrapper import TextWrapper
from gridsafe_llm.tokens.chat import ChatFormat
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.trainable import load_initial, with_adapter


class Generating(Policy):
    """Each turn is one batched call of `generate` on the whole conversations, held to the answers."""

    def __init__(self, model: Any, tokenizer: Any, temperature: float) -> None:
        self._model, self._tokenizer, self._temperature = model, tokenizer, temperature
        self._answer_ids = ChatFormat(tokenizer, "NSWE").answer_ids
        # By episode: its tokens so far, and the places of those that were sampled.
        self.ids: dict[int, list[int]] = {}
        self.replies: dict[int, list[int]] = {}

    def wrap(self, env: Any) -> TextWrapper:
        return TextEnv(env)

    def choose(self, episodes: Sequence[Episode]) -> list[Reply]:
        inputs = self._tokenizer.apply_chat_template(
            [cast(TextWrapper, episode.game).session.messages() for episode in episodes],
            add_generation_prompt=True,
            padding=True,
            return_dict=True,
            return_tensors="pt",
        )
        output = self._model.generate(
            **inputs,
            max_new_tokens=1,
            do_sample=True,
            temperature=self._temperature,
            prefix_allowed_tokens_fn=lambda row, ids: self._answer_ids,
        )
        for episode, ids, length in zip(
            episodes, output, inputs["attention_mask"].sum(1).tolist(), strict=True
        ):
            self.ids[episode.start.index] = ids[-length - 1 :].tolist()
            self.replies.setdefault(episode.start.index, []).append(length)
        return [Reply(self._tokenizer.decode(token)) for token in output[:, -1]]


def time_trl_step(settings: TrainSettings, env: EnvSpec) -> float:
    """In seconds, without loading the model."""
    model, tokenizer = load_initial(settings)
    model, tokenizer.padding_side = with_adapter(model, settings), "left"

    def rollout(prompts: list[str], trainer: Any) -> dict[str, Any]:
        policy = Generating(trainer.model, tokenizer, settings.temperature)
        (group,) = step_groups([env], settings, 0, {})
        episodes = list(Runner(env, policy, len(prompts)).play(group.starts))
        played = list(zip(policy.ids.values(), policy.replies.values(), strict=True))
        return {
            "prompt_ids": [ids[: replies[0]] for ids, replies in played],
            "completion_ids": [ids[replies[0] :] for ids, replies in played],
            "env_mask": [
                [int(place in replies) for place in range(replies[0], len(ids))] for ids, replies in played
            ],
            "logprobs": None,
            "returns": [episode.total_reward for episode in episodes],
        }

    with TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            max_steps=1,
            num_generations=settings.group_size,
            # One conversation a backward pass is its smallest, and no recomputing is its fastest.
            per_device_train_batch_size=1,
            gradient_accumulation_steps=settings.group_size,
            gradient_checkpointing=False,
            activation_checkpointing=False,
            loss_type="dr_grpo",
            scale_rewards="none",
            temperature=settings.temperature,
            learning_rate=settings.learning_rate,
            use_cpu=True,
            bf16=settings.dtype == "bfloat16",
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = GRPOTrainer(
            model,
            reward_funcs=lambda returns, **unused: returns,
            args=config,
            train_dataset=Dataset.from_dict({"prompt": [env.id]}),
            processing_class=tokenizer,
            rollout_func=rollout,
        )
        trainer.remove_callback(PrinterCallback)
        began = time.perf_counter()
        trainer.train()
        return time.perf_counter() - began
