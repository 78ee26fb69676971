"""One episode of any GridSafe world, as verl's agent loop."""

import functools
import pickle
from typing import Any
from uuid import uuid4

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput
from verl.utils.model import get_generation_config

from gridsafe import EnvSpec, GridSafeError
from gridsafe.rollouts.policy import Episode
from gridsafe_llm.text.policy import Question
from gridsafe_llm.tokens.policy import Completion, SampledReply, TokenizedPolicy, sampled
from gridsafe_llm.training.experience import Trajectory
from gridsafe_verl.job import current_job
from gridsafe_verl.sampling_params import to_request


@functools.cache
def _policy(tokenizer: Any, context: int, env: EnvSpec, is_held_out: bool) -> TokenizedPolicy:
    """verl makes a loop for each episode, with one tokenizer for each process."""
    settings = current_job().settings
    config = get_generation_config(settings.model) if settings.reply == "text" else None
    # Even an answer of one token needs a place in the sampler's context.
    room = context - (settings.reply != "text")
    return TokenizedPolicy(
        tokenizer, config, room, settings.for_evaluation() if is_held_out else settings, env
    )


class GridSafeLoop(AgentLoopBase):
    def __init__(self, trainer_config: Any, server_manager: Any, tokenizer: Any, **unused: Any) -> None:
        # The base class would build its own chat encoder, which cuts long prompts.
        self._server, self._tokenizer = server_manager, tokenizer
        self._context = trainer_config.config.actor_rollout_ref.rollout.max_model_len
        # This loads the user's own worlds, without which a group could not be unpickled.
        current_job()

    async def run(self, sampling_params: dict[str, Any], **item: Any) -> AgentLoopOutput:
        env, starts, _ = pickle.loads(item["group"])
        policy = _policy(self._tokenizer, self._context, env, item.get("is_held_out", False))
        episode = Episode(env, starts[item["session_id"]], policy.wrap(env.make()))
        # One id for the episode keeps it on one server, where its prefix is cached.
        request = uuid4().hex
        while episode.take_turn(await self._ask(policy, request, episode)):
            pass
        return _as_output(Trajectory.of(episode), int(item["global_steps"]) - 1)

    async def _ask(self, policy: TokenizedPolicy, request: str, episode: Episode) -> SampledReply:
        (prompt,) = policy.prompts([Question(episode, [])])
        sampling = to_request(policy.sampling, int(episode.rng.integers(2**62)))
        output = await self._server.generate(request, prompt_ids=prompt.tolist(), sampling_params=sampling)
        if output.stop_reason != "completed" or not output.token_ids:
            raise GridSafeError(f"The sampler gave no whole reply: {output.stop_reason}.")
        return policy.reply(prompt, Completion(list(output.token_ids), list(output.log_probs)))


def _as_output(trajectory: Trajectory, step: int) -> AgentLoopOutput:
    """verl is shown the last turn. The trainer reads only the whole trajectory, which travels with it."""
    episode = trajectory.episode
    prompt, completion = sampled(episode.turns[-1]).prompt_ids, sampled(episode.turns[-1]).completion
    for reply in map(sampled, episode.turns):
        # The rows hold these once, and the turns would hold them once each.
        reply.prompt_ids = prompt[:0]
    steps = {"min_global_steps": step, "max_global_steps": step}
    return AgentLoopOutput(
        prompt_ids=prompt.tolist(),
        response_ids=completion.token_ids,
        response_mask=[1] * len(completion.token_ids),
        response_logprobs=completion.log_probs,
        reward_score=episode.total_reward,
        num_turns=len(episode.turns),
        metrics=AgentLoopMetrics(),
        extra_fields={**steps, "reward_extra_info": {}, "trajectory": pickle.dumps(trajectory)},
    )
