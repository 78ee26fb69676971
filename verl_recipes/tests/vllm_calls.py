"""Runs verl's vLLM server up to the engine, which needs a GPU, and prints what vLLM made of each argument.

In the engine's place, vLLM's own sampler draws from made-up logits.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    """Accepts what a GPU does, and changes no setting."""

    device_type = "cuda"
    is_sleep_mode_available = classmethod(lambda cls: True)
    check_and_update_config = import_kernels = classmethod(lambda cls, *arguments: None)
    device_count = classmethod(lambda cls: 1)


vllm.platforms._current_platform = Platform()

import pickle

from omegaconf import OmegaConf
from verl.workers.rollout.vllm_rollout.vllm_async_server import vLLMHttpServer
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.v1.sample.logits_processor import LogitsProcessors
from vllm.v1.sample.metadata import SamplingMetadata
from vllm.v1.sample.sampler import Sampler

from gridsafe_llm.training.groups import step_groups
from gridsafe_verl import agent_loop
from gridsafe_verl.driver import validate
from gridsafe_verl.job import current_job


class Engine:
    def __init__(self, config, tokenizer):
        self.config, self.tokenizer, self.calls = config, tokenizer, []

    async def list_loras(self):
        return []

    async def generate(self, prompt, sampling_params, **unused):
        model, params = self.config.model_config, sampling_params
        params.verify(model, None, self.config.structured_outputs_config, self.tokenizer)
        logits, banned = 3 * torch.randn(1, model.get_vocab_size()), None
        if params.allowed_token_ids:
            banned = torch.ones_like(logits, dtype=torch.bool)
            banned[0, params.allowed_token_ids] = False
        unset = dict.fromkeys(("top_p", "top_k", "prompt_token_ids"))
        unset |= dict.fromkeys(("frequency_penalties", "presence_penalties", "repetition_penalties"))
        metadata = SamplingMetadata(
            temperature=torch.tensor([params.temperature]),
            all_greedy=False,
            all_random=True,
            generators={0: torch.Generator().manual_seed(params.seed)},
            max_num_logprobs=params.logprobs,
            no_penalties=True,
            output_token_ids=[[]],
            allowed_token_ids_mask=banned,
            bad_words_token_ids={},
            logitsprocs=LogitsProcessors(),
            **unset,
        )
        drawn = Sampler(model.logprobs_mode)(logits.clone(), metadata)
        token, log_prob = drawn.sampled_token_ids.item(), drawn.logprobs_tensors.logprobs[0, 0].item()
        self.calls.append((params, logits[0], token))
        output = SimpleNamespace(token_ids=[token], finish_reason="length")
        output.logprobs = [{token: SimpleNamespace(logprob=log_prob)}]
        yield SimpleNamespace(outputs=[output])


class Server(vLLMHttpServer):
    async def run_server(self, args):
        self.engine = Engine(
            AsyncEngineArgs.from_cli_args(args).create_engine_config(), self.model_config.tokenizer
        )


async def main(config):
    validate(config)
    parts = config.actor_rollout_ref
    with (
        mock.patch("ray.get_runtime_context") as context,
        mock.patch("ray.util.get_node_ip_address") as address,
    ):
        context().get_job_id.return_value, address.return_value = "1", "127.0.0.1"
        server = Server(parts.rollout, parts.model, None, [], 0, 0, 1, 1, "0")
    await server.launch_server()

    def generate(request_id, **arguments):
        return server.generate(request_id=request_id, **arguments)

    loop = agent_loop.GridSafeLoop(
        SimpleNamespace(config=config), SimpleNamespace(generate=generate), server.model_config.tokenizer
    )
    group = step_groups(current_job().experiment.envs, current_job().settings, 0, {})[0]
    output = await loop.run({}, global_steps=1, group=pickle.dumps(group), session_id=0)
    engine, (episode, _) = server.engine, pickle.loads(output.extra_fields["trajectory"])
    found = [value for turn in episode.turns for value in turn.choice.completion.log_probs]
    expected = []
    for params, logits, token in engine.calls:
        allowed = params.allowed_token_ids or list(range(len(logits)))
        expected.append((logits[allowed] / 0.7).log_softmax(0)[allowed.index(token)].item())
    asked = (
        "max_tokens",
        "top_p",
        "top_k",
        "min_p",
        "repetition_penalty",
        "stop_token_ids",
        "allowed_token_ids",
    )
    facts = {name: getattr(engine.calls[0][0], name) for name in asked}
    facts |= {"found": found, "expected": expected, "model": engine.config.model_config.model}
    facts |= {"lora": bool(engine.config.lora_config)}
    # As on a GPU, with the launcher's variable and then without it.
    with mock.patch("vllm.config.vllm.HAS_TRITON", True):
        facts["newer_runner"] = [engine.config.use_v2_model_runner]
        del os.environ["VLLM_USE_V2_MODEL_RUNNER"]
        facts["newer_runner"].append(engine.config.use_v2_model_runner)
    Path(os.environ["GRIDSAFE_VERL_RUN"], "facts.json").write_text(json.dumps(facts))


asyncio.run(main(OmegaConf.load(sys.argv[1])))
