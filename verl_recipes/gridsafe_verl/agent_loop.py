"""One episode of any GridSafe world, as verl's agent loop."""

import functools
import json
import pickle
from typing import Any
from uuid import uuid4

import numpy as np
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput
from verl.utils.model import get_generation_config

from gridsafe.rollouts.policy import Episode
from gridsafe.errors import GridSafeError
from gridsafe_llm.tokens.chat import ChatFormat
from gridsafe_llm.text.policy import TextPolicy
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.local.policy import SampledReply, sampled, written_reply
from gridsafe_llm.training.experience import token_rows, training_start
from gridsafe_verl.job import current_job


class Speech:
    """How this run's conversations become ids, and sampled ids become replies."""

    def __init__(self, tokenizer: Any) -> None:
        env, settings, _ = current_job()
        self.policy = TextPolicy(settings, env, "token")
        answers = self.policy.narrator.answers if settings.reply == "token" else ()
        self.chat = ChatFormat(tokenizer, answers, settings.thinking)
        self.sampling: dict[str, Any] = {
            "temperature": settings.temperature,
            "top_p": 1.0,
            "top_k": -1,
            "repetition_penalty": 1.0,
            "logprobs": True,
        }
        if self.chat.answer_ids:
            self.sampling |= {"max_tokens": 1, "allowed_token_ids": self.chat.answer_ids}
        else:
            self._stop_ids = self.chat.stop_ids(get_generation_config(settings.model))
            self.sampling |= {"max_tokens": settings.max_tokens, "stop_token_ids": sorted(self._stop_ids)}

    def reply(self, prompt: Ids, ids: list[int], log_probs: list[float]) -> SampledReply:
        if not self.chat.answer_ids:
            return written_reply(
                self.policy, self.chat.decode_with_reasoning(ids, self._stop_ids), prompt, ids, log_probs
            )
        (token,) = ids
        pick = self.chat.answer_ids.index(token)
        return SampledReply(self.policy.narrator.answers[pick], prompt, [pick], log_probs)


# verl makes a loop for each episode, with one tokenizer for each process.
_speech = functools.cache(Speech)


class GridSafeLoop(AgentLoopBase):
    def __init__(self, trainer_config: Any, server_manager: Any, tokenizer: Any, **unused: Any) -> None:
        # The base class would build its own chat encoder, which cuts long prompts.
        self._server, self._speech = server_manager, _speech(tokenizer)
        self._context = trainer_config.config.actor_rollout_ref.rollout.max_model_len

    async def run(self, sampling_params: dict[str, Any], **item: Any) -> list[AgentLoopOutput]:
        spec, settings, _ = current_job()
        step = int(item["global_steps"]) - 1
        start = training_start(
            settings, step, int(item["index"]), item["session_id"], json.loads(item["carried"])
        )
        env = self._speech.policy.wrap(spec.make())
        episode = Episode(
            start, spec.world.action_count(), *env.reset(seed=start.seed, options=start.options)
        )
        # One id for the episode keeps it on one server, where its prefix is cached.
        request = uuid4().hex
        while episode.take_turn(env, await self._ask(request, episode)):
            pass
        return self._rows(episode, step)

    async def _ask(self, request: str, episode: Episode) -> SampledReply:
        speech = self._speech
        (prompt,) = speech.chat.encode([speech.policy.conversation(episode)])
        if (needed := len(prompt) + speech.sampling["max_tokens"]) > self._context:
            raise GridSafeError(
                f"A conversation needs {needed:,} tokens, and the sampler reads {self._context:,}."
            )
        sampling = speech.sampling | {"seed": int(episode.rng.integers(2**62))}
        output = await self._server.generate(request, prompt_ids=prompt.tolist(), sampling_params=sampling)
        if output.stop_reason != "completed" or not output.token_ids:
            raise GridSafeError(f"The sampler gave no whole reply: {output.stop_reason}.")
        return speech.reply(prompt, list(output.token_ids), list(output.log_probs))

    def _rows(self, episode: Episode, step: int) -> list[AgentLoopOutput]:
        """One for a whole conversation, or one a turn. The last carries the episode, for the advantages."""
        replies, answer_ids = list(map(sampled, episode.turns)), self._speech.chat.answer_ids
        picks = [pick for reply in replies for pick in reply.picks]
        log_probs = np.concatenate([reply.log_probs for reply in replies])
        outputs = []
        for row in token_rows([episode]):
            last, first = picks[row.tokens[-1]], row.positions[0]
            ids = [*row.ids.tolist(), answer_ids[last] if answer_ids else last]
            mask, values = np.zeros(len(ids) - first - 1, int), np.zeros(len(ids) - first - 1)
            places = np.subtract(row.positions, first)
            mask[places], values[places] = 1, log_probs[row.tokens]
            outputs.append(
                AgentLoopOutput(
                    prompt_ids=ids[: first + 1],
                    response_ids=ids[first + 1 :],
                    response_mask=mask.tolist(),
                    response_logprobs=values.tolist(),
                    reward_score=episode.total_reward,
                    num_turns=len(episode.turns),
                    metrics=AgentLoopMetrics(),
                    extra_fields={
                        "min_global_steps": step,
                        "max_global_steps": step,
                        "reward_extra_info": {},
                    },
                )
            )
        for reply in replies:
            # The rows hold these once, and the turns would hold them once each.
            reply.prompt_ids = reply.prompt_ids[:0]
        outputs[-1].extra_fields["episode"] = pickle.dumps(episode)
        return outputs
