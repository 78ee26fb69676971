"""The environment variables of a run's processes. They must be set before verl or Ray is imported."""

import json
import os
import site
from pathlib import Path

from huggingface_hub import constants
from omegaconf import DictConfig

from gridsafe.registry import added_worlds
from gridsafe_verl.job import RUN_VARIABLE, WORLDS_VARIABLE


def for_workers(config: DictConfig, out: Path, done: int) -> dict[str, str]:
    """Returns the variables that a worker needs on any node."""
    variables = {
        RUN_VARIABLE: str(out),
        WORLDS_VARIABLE: json.dumps(added_worlds()),
        "VERL_ENGINE_VENDOR": "gridsafe",
        # verl's file logger empties its file, so each start gets one of its own.
        "VERL_FILE_LOGGER_PATH": str(out / f"verl-from-step-{done:06d}.jsonl"),
        "VLLM_NO_USAGE_STATS": "1",
        # In vLLM 0.24.0 the newer runner has a race, which can drop one of the allowed tokens.
        "VLLM_USE_V2_MODEL_RUNNER": "0",
    }
    if config.trainer.device == "cpu":
        variables |= {
            "VERL_PLATFORM": "cpu",
            "VERL_USE_EXTERNAL_MODULES": "gridsafe_verl.cpu",
            "TQ_NUM_THREADS": "1",
        }
    return variables


def for_loopback(scratch: Path, uses_wandb: bool) -> dict[str, str]:
    """Keeps a Ray of our own on this machine."""
    # Without this file in its home, Ray asks cloud metadata addresses about the host, whatever else is off.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "HOME": str(scratch),
        # These would otherwise move with it.
        "HF_HOME": constants.HF_HOME,
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PYTHONUSERBASE": site.getuserbase(),
        "NETRC": os.environ.get("NETRC", str(Path.home() / ".netrc")),
        # The launcher has fetched the model.
        "HF_HUB_OFFLINE": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_TMPDIR": str(scratch),
        "DIST_INIT_METHOD": (scratch / "ranks").as_uri(),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "VLLM_HOST_IP": "127.0.0.1",
    }
    return variables | ({} if uses_wandb else {"WANDB_MODE": "disabled"})
