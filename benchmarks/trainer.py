"""SmolLM2-135M-Instruct with LoRA in float32, and one group of 8 in the maze.

The peer calls transformers' `generate` on the whole conversation each turn, batched, and takes its loss from
the whole vocabulary's logits.
Both sides use the same model, adapter, dtype, mazes and optimizer, and pass one conversation at a time
backward. Each runs in a process of its own, so that its peak memory is its own.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from common import peak_gib, print_row, print_section, use_one_core

use_one_core()

import torch
from transformers import AutoTokenizer

from gridsafe import EnvSpec
from gridsafe.agents.policy import Episode, Policy
from gridsafe.agents.runner import Runner
from gridsafe_llm import TextEnv, objectives
from gridsafe_llm.conversation import Reply
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experience import gather_experience, training_starts
from gridsafe_llm.training.learner import Learner

SETTINGS = TrainSettings(model="HuggingFaceTB/SmolLM2-135M-Instruct", groups=1, group_size=8, device="cpu")


class Cost(NamedTuple):
    rollout_seconds: float
    step_seconds: float
    peak_gib: float


def messages(episode: Episode) -> list[dict[str, str]]:
    return [
        message
        for turn in episode.turns
        for message in (
            {"role": "user", "content": turn.observation},
            {"role": "assistant", "content": turn.choice.move},
        )
    ]


class Peer(Policy):
    """`generate` on the whole conversation each turn, and a loss from the whole vocabulary's logits."""

    def __init__(self, learner: Learner) -> None:
        self.model, self.answer_ids = learner.model, learner.policy.chat.answer_ids
        self.tokenizer = AutoTokenizer.from_pretrained(SETTINGS.model, padding_side="left")
        self.optimizer = torch.optim.AdamW(learner.parameters, SETTINGS.learning_rate)
        self.prompt_lengths: list[list[int]] = []

    def wrap(self, env: Any) -> TextEnv:
        return TextEnv(env)

    def choose(self, episodes: Sequence[Episode]) -> list[Reply]:
        chats = [
            [*messages(episode), {"role": "user", "content": episode.observation}] for episode in episodes
        ]
        inputs = self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
        )
        self.prompt_lengths.append(inputs["attention_mask"].sum(1).tolist())
        output = self.model.generate(
            **inputs,
            max_new_tokens=1,
            do_sample=True,
            temperature=SETTINGS.temperature,
            prefix_allowed_tokens_fn=lambda row, ids: self.answer_ids,
        )
        return [Reply(self.tokenizer.decode(token)) for token in output[:, -1]]

    def update(self, episodes: Sequence[Episode]) -> None:
        advantages = objectives.dr_grpo_advantages([[turn.reward for turn in e.turns] for e in episodes])
        for row, episode in enumerate(episodes):
            ids = self.tokenizer.apply_chat_template(messages(episode), return_dict=True, return_tensors="pt")
            ids = ids["input_ids"]
            replies = torch.tensor([lengths[row] for lengths in self.prompt_lengths])
            logits = self.model(input_ids=ids, use_cache=False).logits[0]
            log_probs = (logits / SETTINGS.temperature).log_softmax(-1)[replies - 1, ids[0, replies]]
            losses = objectives.clipped_loss(log_probs, log_probs.detach(), torch.tensor(advantages[row]))
            neighbors = torch.tensor([turn.info["neighbors"] for turn in episode.turns])
            bonus = objectives.equalized_entropy(logits[replies - 1][:, self.answer_ids], neighbors)
            loss = (losses - SETTINGS.equalized_entropy_weight * bonus).sum()
            (loss / (SETTINGS.loss_divisor * len(episodes))).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), SETTINGS.max_grad_norm)
        self.optimizer.step()


def measure(as_peer: bool) -> Cost:
    torch.manual_seed(0)
    learner = Learner(SETTINGS, maze := EnvSpec.parse("Maze"))
    peer = Peer(learner) if as_peer else None
    runner = Runner(maze, peer or learner.policy, SETTINGS.group_size)
    began = time.perf_counter()
    (episodes,) = runner.play(training_starts(SETTINGS, step=0))
    rollout_seconds = time.perf_counter() - began
    if peer:
        peer.update(episodes)
    else:
        learner.update(gather_experience(episodes, SETTINGS), step=0)
    return Cost(rollout_seconds, time.perf_counter() - began, peak_gib())


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        ours, peer = pool.map(measure, (False, True))
    print_section("The trainer", __doc__)
    print_row(
        "Rollouts, a group of 8",
        f"{ours.rollout_seconds:.1f} s",
        f"{peer.rollout_seconds:.1f} s",
        peer.rollout_seconds / ours.rollout_seconds,
        "6x",
    )
    print_row(
        "A whole training step",
        f"{ours.step_seconds:.1f} s, {ours.peak_gib:.2f} GiB",
        f"{peer.step_seconds:.1f} s, {peer.peak_gib:.2f} GiB",
        peer.step_seconds / ours.step_seconds,
        "2.5x, in less memory",
    )


if __name__ == "__main__":
    main()
