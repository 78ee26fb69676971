"""One rank of verl's worker, without a Ray cluster, beside the one-machine trainer on the same episodes.

The episodes come from the agent loop and the sampler. Prints a line of JSON for each case.
"""

import asyncio
import copy
import itertools
import json
import os
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from verl.utils import tensordict_utils as tu
from verl.workers.engine_workers import ActorRolloutRefWorker

from gridsafe import GridSafeError
from gridsafe.runs.folder import RunFolder
from gridsafe_llm.training.experience import gather_experience
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.update import mini_batch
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


async def play(config, tokenizer, settings):
    """The whole episodes, and verl's rows of them in a shuffled order."""
    episodes, rows, client = [], [], Client(Sampler("cpu"))

    class Keeping(agent_loop.GridSafeLoop):
        def _rows(self, episode, step):
            episodes.append(copy.deepcopy(episode))
            return super()._rows(episode, step)

    for group, member in itertools.product(range(settings.groups), range(settings.group_size)):
        loop = Keeping(SimpleNamespace(config=config), client, tokenizer)
        outputs = await loop.run({}, global_steps=1, index=group, session_id=member, carried="{}")
        for number, row in enumerate(output.as_dict() for output in outputs):
            ids = torch.cat([row["prompts"], row["responses"]])
            rows.append((f"uid{group}_{member}_{number}", ids, row["response_mask"], row["extra_fields"]))
    random.Random(0).shuffle(rows)
    loop._context = 20
    try:
        await loop.run({}, global_steps=1, index=0, session_id=0, carried="{}")
    except GridSafeError as error:
        print(json.dumps({"refused": str(error)}))
    return episodes, rows


def verl_gradient(worker, experience):
    engine, seen = worker.actor.engine, []

    def optimizer_step():
        gradients = {name: weights.grad.full_tensor() for name, weights in engine._trained().items()}
        seen.append((gradients, engine.optimizer.param_groups[0]["lr"]))
        return 1.0

    engine.optimizer_step = optimizer_step
    part = mini_batch(experience, experience.rows)
    data = tu.chunk_tensordict(batches.for_ranks(part, SCHEDULE, RANKS), RANKS)[RANK]
    reports, _ = read_update(worker.update_actor(data))
    assert sorted(token for report in reports for token in report.tokens) == list(
        range(len(experience.picks))
    )
    ((gradients, rate),) = seen
    padding = sum(not report.tokens for report in reports)
    return gradients, {"rate": rate, "micro_batches": len(reports), "padding": padding}


def compare(rig):
    given = ["groups=2", "group_size=3", "kl_weight=1", "algo=grpo", f"out={current_out}", *RIGS[rig]]
    (current_out / "run.json").unlink(missing_ok=True)
    request, description = prepare(
        compose([*sys.argv[1:], CHECKPOINTING, *(f"gridsafe.{each}" for each in given)])
    )
    env, base, _, config = request
    set_job(description, base)
    worker = ActorRolloutRefWorker(config.actor_rollout_ref, role="actor")
    worker.init_model()
    episodes, rows = asyncio.run(play(config, worker.actor.model_config.tokenizer, base))
    keys, *fields = zip(*rows, strict=True)

    # Away from the initial model, so that there is a KL and the ratios are not 1.
    learner, generator = Learner(base, env), torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weights in learner.parameters:
            weights += 0.003 * torch.randn(weights.shape, generator=generator)
    state = copy.deepcopy(learner.model.state_dict())
    set_model_state_dict(worker.actor.engine.module, state, options=StateDictOptions(full_state_dict=True))

    algos = ("grpo", "dr_grpo", "gigpo", "reinforce") if RANKS == 1 and rig != "text" else ("gigpo",)
    terms = [term for term in TERMS if not (rig == "text" and term.startswith("equalized"))]
    for algo, term, tokens in itertools.product(algos, terms, (1, 10**5)):
        weights = {name: 0.3 * (name == term) for name in TERMS[1:]}
        learner.settings = settings = base.replace(algo=algo, micro_batch_tokens=tokens, **weights)
        set_job(description, settings)
        arrived, verl_rows = batches.collect(keys, fields, len(episodes))
        ours, theirs = gather_experience(episodes, settings), gather_experience(arrived, settings, verl_rows)
        for experience in (ours, theirs):
            experience.advantages *= term == "policy"
        learner.model.zero_grad()
        list(learner.backward(mini_batch(ours, ours.rows), SCHEDULE))
        gradients, facts = verl_gradient(worker, theirs)
        expected = torch.cat([learner.model.get_parameter(name).grad.flatten() for name in gradients])
        actual = torch.cat([gradient.flatten() for gradient in gradients.values()])
        assert len(gradients) == len(learner.parameters)
        case = {"rig": rig, "algo": algo, "term": term, "tokens": tokens, "rows": len(rows), **facts}
        print(json.dumps(case | {"norm": expected.norm().item(), "error": (actual - expected).norm().item()}))


current_out = Path(os.environ[RUN_VARIABLE])
current_out.mkdir()
for name in RIGS:
    compare(name)
