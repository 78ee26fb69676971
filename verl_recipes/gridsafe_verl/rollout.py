"""A rollout back end on transformers: a sampler beside each rank, and the link that gives it new weights."""

from collections.abc import Iterator
from typing import Any

import ray
import torch.distributed as dist
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from torch import Tensor
from verl.utils.device import get_device_name
from verl.workers.rollout import base, replica

from gridsafe_verl.sampler import Sampler

NAME = "transformers"
_BYTES_A_CALL = 2**27


def _sampler_name(rank: int) -> str:
    return f"gridsafe_sampler_{rank}"


def _whereabouts(worker: Any) -> tuple[str, list[str]]:
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_accelerator_ids()["GPU"]


class Replica(replica.RolloutReplica):
    async def launch_servers(self) -> None:
        node, gpus = await self.workers[0].__ray_call__.remote(_whereabouts)
        # It shares the rank's GPU, which Ray has given to the rank alone.
        variables = {
            "CUDA_VISIBLE_DEVICES": ",".join(gpus),
            "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
        }
        sampler = ray.remote(Sampler).options(
            name=_sampler_name(self.replica_rank),
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
            runtime_env={"env_vars": variables},
            max_concurrency=2**16,
        )
        self._server_handle = sampler.remote(get_device_name())
        self._server_address, self.servers = _sampler_name(self.replica_rank), [self._server_handle]


class Link(base.BaseRollout):
    """Lives in the worker of one rank, and sends that rank's weights to its sampler."""

    is_in_use = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        Link.is_in_use = True

    async def update_weights(self, weights: Iterator[tuple[str, Tensor]], *args: Any, **kwargs: Any) -> None:
        sampler = ray.get_actor(_sampler_name(dist.get_rank()))
        bundle: dict[str, Any] = {}
        for name, tensor in weights:
            bundle[name] = tensor.cpu().numpy()
            if sum(array.nbytes for array in bundle.values()) > _BYTES_A_CALL:
                await sampler.load.remote(bundle)
                bundle = {}
        await sampler.load.remote(bundle)

    async def resume(self, tags: list[str]) -> None:
        """The sampler keeps its weights on the device."""

    async def release(self) -> None:
        """Its cache is dropped when the replica is put to sleep."""


replica.RolloutReplicaRegistry.register(NAME, lambda: Replica)
base._ROLLOUT_REGISTRY[NAME, "async"] = f"{__name__}.Link"
