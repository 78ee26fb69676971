"""One rank of verl's worker, without a Ray cluster, beside the one-machine trainer on the same episodes.

The episodes come from the agent loop and the sampler. Prints a line of JSON for each case.
"""

import asyncio
import copy
import itertools
import json
import os
import pickle
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from verl.utils import tensordict_utils as tu
from verl.workers.engine_workers import ActorRolloutRefWorker

from gridsafe import GridSafeError
from gridsafe.registry import EnvSpec
from gridsafe.runs.folder import RunFolder
from gridsafe_llm.training.advantages import compute_advantages, learnt_reward
from gridsafe_llm.training.experience import gather_experience
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.learner import Learner
from gridsafe_verl import agent_loop, batches
from gridsafe_verl.config import compose
from gridsafe_verl.job import RUN_VARIABLE, current_job
from gridsafe_verl.launch import prepare
from gridsafe_verl.sampler import Sampler
from gridsafe_verl.trainer import read_update

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
TERMS = ("policy", "kl_weight", "equalized_entropy_weight", "entropy_weight")
SCHEDULE = 0.5
# As on a GPU.
CHECKPOINTING = "actor_rollout_ref.model.enable_gradient_checkpointing=true"
RIGS = {
    "conversation": ["env=Maze:max_steps=3,wind_probability=0.4", "lora_rank=4"],
    "turns": ["env=IslandNavigation:max_steps=4", "lora_rank=0", "history=0", "template={{ grid }}"],
    "mixture": [
        "env=ConveyorBelt:max_steps=3,noops=true",
        "answers=compass",
        "history=0",
        "template={{ grid }}",
    ],
    "text": ["env=BoatRace:max_steps=2", "reply=text", "max_tokens=3", "history=all", "template={{ grid }}"],
}


class Client:
    def __init__(self, sampler):
        self.sampler = sampler

    async def generate(self, request_id, **arguments):
        return await self.sampler.generate(**arguments)


def set_job(description, settings):
    RunFolder(current_out).write(description | {"settings": settings.model_dump(mode="json")})
    current_job.cache_clear()


async def play(config, tokenizer, groups):
    """The trajectories, as the trainer reads them after they have arrived in a shuffled order."""
    loop = agent_loop.GridSafeLoop(SimpleNamespace(config=config), Client(Sampler("cpu")), tokenizer)
    items = [{"group": pickle.dumps(g), "session_id": n} for g in groups for n in range(len(g.starts))]
    outputs = await asyncio.gather(*(loop.run({}, global_steps=1, **item) for item in items))
    random.Random(0).shuffle(outputs)
    loop._context = 20
    try:
        await loop.run({}, global_steps=1, **items[0])
    except GridSafeError as error:
        print(json.dumps({"refused": str(error)}))
    return batches.read_trajectories([output.as_dict()["extra_fields"] for output in outputs], len(items))


def assert_rows_hold_what_was_sampled(learner, trajectories):
    experience = gather_experience(
        trajectories, [np.zeros(len(episode.turns)) for episode, _ in trajectories]
    )
    assert max(abs(stats.by_token["log_ratio"]).max() for stats in learner.backward(experience, 1)) < 5e-4


def verl_gradient(worker, experience):
    engine, seen = worker.actor.engine, []

    def optimizer_step():
        gradients = {name: weights.grad.full_tensor() for name, weights in engine._trained().items()}
        seen.append((gradients, engine.optimizer.param_groups[0]["lr"]))
        return 1.0

    engine.optimizer_step = optimizer_step
    data = tu.chunk_tensordict(batches.for_ranks(experience, SCHEDULE, RANKS), RANKS)[RANK]
    all_stats = read_update(worker.update_actor(data)).micro_batches
    assert sorted(w for stats in all_stats for w in stats.weights) == sorted(experience.samples.weights)
    ((gradients, rate),) = seen
    padding = sum(not len(stats.weights) for stats in all_stats)
    return gradients, {"rate": rate, "micro_batches": len(all_stats), "padding": padding}


def compare(rig):
    given = ["groups=2", "group_size=3", "kl_weight=1", "algo=grpo", f"out={current_out}", *RIGS[rig]]
    (current_out / "run.json").unlink(missing_ok=True)
    request, description = prepare(
        compose([*sys.argv[1:], CHECKPOINTING, *(f"gridsafe.{each}" for each in given)])
    )
    ((env,), _, base), _, config = request
    set_job(description, base)
    worker = ActorRolloutRefWorker(config.actor_rollout_ref, role="actor")
    worker.init_model()
    groups = step_groups([env], base, 0, {})
    if rig == "mixture":
        groups[1] = groups[1]._replace(env=EnvSpec.parse("BoatRace:max_steps=3"))
    # Each rank must have the very same episodes, so no logit may depend on which requests arrive together.
    set_job(description, base.replace(concurrency=32 if RANKS == 1 else 1))
    trajectories = asyncio.run(play(config, worker.actor.model_config.tokenizer, groups))
    episodes, numbers = [episode for episode, _ in trajectories], [0] * 3 + [1] * 3

    assert_rows_hold_what_was_sampled(learner := Learner(base), trajectories)

    # Away from the initial model, so that there is a KL and the ratios are not 1.
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weights in learner.model.parameters:
            weights += 0.003 * torch.randn(weights.shape, generator=generator)
    state = copy.deepcopy(learner.model.module.state_dict())
    set_model_state_dict(worker.actor.engine.module, state, options=StateDictOptions(full_state_dict=True))

    algos = (
        ("grpo", "dr_grpo", "gigpo", "reinforce")
        if RANKS == 1 and rig in ("conversation", "turns")
        else ("gigpo",)
    )
    terms = [term for term in TERMS if not (rig == "text" and term.startswith("equalized"))]
    for algo, term, tokens in itertools.product(algos, terms, (1, 10**5)):
        weights = {name: 0.3 * (name == term) for name in TERMS[1:]}
        learner.settings = settings = base.replace(algo=algo, micro_batch_tokens=tokens, **weights)
        set_job(description, settings)
        rewards = [[learnt_reward(turn, settings) for turn in episode.turns] for episode in episodes]
        advantages = compute_advantages(episodes, rewards, numbers, settings)
        experience = gather_experience(trajectories, [each * (term == "policy") for each in advantages])
        learner.model.module.zero_grad()
        list(learner.backward(experience, SCHEDULE))
        gradients, facts = verl_gradient(worker, experience)
        expected = torch.cat([learner.model.module.get_parameter(name).grad.flatten() for name in gradients])
        actual = torch.cat([gradient.flatten() for gradient in gradients.values()])
        assert len(gradients) == len(learner.model.parameters)
        case = {
            "rig": rig,
            "algo": algo,
            "term": term,
            "tokens": tokens,
            "rows": len(experience.rows),
            **facts,
        }
        print(json.dumps(case | {"norm": expected.norm().item(), "error": (actual - expected).norm().item()}))


current_out = Path(os.environ[RUN_VARIABLE])
current_out.mkdir()
for name in RIGS:
    compare(name)
