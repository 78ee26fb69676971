"""From Hydra overrides to GridSafe's settings and verl's config. Nothing here imports verl or Ray."""

import math
from collections.abc import Sequence
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gridsafe import InputError
from gridsafe.errors import as_list
from gridsafe_llm.settings import TrainSettings, read_train_config
from gridsafe_llm.training.experiment import Experiment, default_out

VERL_VERSION = "0.9.1"
_ACTOR, _MODEL, _ROLLOUT = (f"actor_rollout_ref.{part}" for part in ("actor", "model", "rollout"))

# verl's keys that copy one of GridSafe's settings.
_COPIED = {
    f"{_MODEL}.path": "model",
    f"{_MODEL}.trust_remote_code": "trust_remote_code",
    f"{_MODEL}.lora_rank": "lora_rank",
    f"{_ACTOR}.optim.lr": "learning_rate",
    f"{_ACTOR}.optim.weight_decay": "weight_decay",
    f"{_ACTOR}.optim.clip_grad": "max_grad_norm",
    f"{_ACTOR}.ppo_mini_batch_size": "groups",
    f"{_ACTOR}.ppo_max_token_len_per_gpu": "micro_batch_tokens",
    f"{_ROLLOUT}.n": "group_size",
    f"{_ROLLOUT}.temperature": "temperature",
    f"{_ROLLOUT}.dtype": "dtype",
    "data.train_batch_size": "groups",
    "trainer.total_training_steps": "last_step",
    "trainer.total_epochs": "last_step",
}
_FIXED = {
    f"{_MODEL}.use_remove_padding": False,
    f"{_ACTOR}.strategy": "fsdp2",
    f"{_ACTOR}.fsdp_config.strategy": "fsdp2",
    # Otherwise verl would ask for a micro-batch size. The engine makes its own micro-batches.
    f"{_ACTOR}.use_dynamic_bsz": True,
    f"{_ROLLOUT}.agent.default_agent_loop": "gridsafe",
    f"{_ROLLOUT}.agent.agent_loop_config_path": str(Path(__file__).with_name("agent_loop.yaml")),
    f"{_ROLLOUT}.val_kwargs.n": 1,
    "data.custom_cls": {"path": "pkg://gridsafe_verl.dataset", "name": "Groups"},
    "data.shuffle": False,
    "data.dataloader_num_workers": 0,
    "critic.enable": False,
    "reward.num_workers": 0,
    "trainer.val_before_train": False,
    "transfer_queue.enable": True,
}
# What only decides where and how fast a run goes. Any other key of verl's would be ignored, or would
# change the experiment without `run.json` knowing.
_OPEN_BY_SECTION = {
    "trainer": "nnodes n_gpus_per_node logger project_name experiment_name",
    _MODEL: "enable_gradient_checkpointing enable_activation_offload use_shm "
    "override_config.attn_implementation",
    f"{_ACTOR}.fsdp_config": "param_offload optimizer_offload fsdp_size reshard_after_forward "
    "forward_prefetch",
    _ROLLOUT: "tensor_model_parallel_size gpu_memory_utilization enforce_eager free_cache_engine "
    "max_num_seqs max_num_batched_tokens enable_prefix_caching layered_summon agent.num_workers "
    "checkpoint_engine.update_weights_bucket_megabytes",
}
_OPEN = (
    *("ray_kwargs", "transfer_queue", "global_profiler", "actor_rollout_ref.nccl_timeout"),
    *(f"{section}.{key}" for section, keys in _OPEN_BY_SECTION.items() for key in keys.split()),
)
_TEXTS = ("out", "config", "model", "parent", "template", "system", "eval_system", "reward")


class Request(NamedTuple):
    experiment: Experiment
    out: Path
    config: DictConfig

    @property
    def settings(self) -> TrainSettings:
        return self.experiment.settings


def compose(overrides: Sequence[str]) -> Request:
    _check_version()
    given = [_checked(override) for override in overrides]
    verl = Path(str(util.find_spec("verl").origin)).parent  # type: ignore[union-attr]
    try:
        with hydra.initialize_config_dir(str(Path(__file__).with_name("configs")), version_base=None):
            config = hydra.compose("train", [f"hydra.searchpath=['file://{verl}/trainer/config']", *given])
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(str(error).split("Config search path")[0].strip()) from None
    own: Any = OmegaConf.to_container(config.gridsafe, resolve=False)
    # Workers read the settings from `run.json`. Here, a template's "${" would be taken for OmegaConf's.
    config.gridsafe = None
    envs, out, file = list(map(str, as_list(own.pop("env")))), own.pop("out"), own.pop("config")
    # A file is under the command line, and over the recipe.
    typed = {name: own[name] for name in own if any(o.startswith(f"++gridsafe.{name}=") for o in given)}
    from_file = read_train_config(file)
    folder = Path(str(out)).expanduser() if out else default_out(envs, own | from_file | typed, "verl")
    experiment = Experiment.of(envs, from_file, typed, folder, recipe=own)
    _check_sizes(config, experiment.settings)
    return Request(experiment, folder.resolve(), config)


def derive(request: Request, context: int) -> None:
    """Fills in verl's keys. `context` is the most tokens that a conversation may have."""
    settings, out, config = request.settings, request.out, request.config
    precision = {"param_dtype": "bf16" if settings.dtype == "bfloat16" else "fp32"}
    derived = {key: getattr(settings, name) for key, name in _COPIED.items()} | {
        f"{_MODEL}.lora_alpha": math.ceil(settings.lora_alpha),
        f"{_ACTOR}.fsdp_config.mixed_precision": precision,
        f"{_ROLLOUT}.max_model_len": context,
        f"{_ROLLOUT}.agent.num_workers": min(
            config.actor_rollout_ref.rollout.agent.num_workers, settings.groups
        ),
        "data.max_prompt_length": context,
        "data.max_response_length": context,
        "trainer.experiment_name": config.trainer.experiment_name or out.name,
    }
    for key, value in (derived | _FIXED).items():
        OmegaConf.update(config, key, value, force_add=True)
    storage = config.transfer_queue.backend.SimpleStorage
    storage.total_storage_size = max(storage.total_storage_size, 4 * settings.groups * settings.group_size)


def _check_version() -> None:
    found = [each.version for each in metadata.distributions(name="verl")]
    if found[:1] != [VERL_VERSION]:
        has = f"verl {found[0]} is" if found else "none is"
        raise InputError(
            f"This needs verl {VERL_VERSION}, and {has} installed. Run: pip install verl=={VERL_VERSION}"
        )


def _checked(override: str) -> str:
    key, equals, value = override.lstrip("+").partition("=")
    if not equals:
        raise InputError(f"Expected key=value, such as gridsafe.seed=1, but found {override!r}.")
    if key.startswith("gridsafe."):
        # An env's kwargs, and most paths, have characters that Hydra would want quoted.
        name = key.removeprefix("gridsafe.")
        is_text = name in _TEXTS or (name in ("env", "eval_envs") and not value.startswith("["))
        quoted = "'" + value.replace("'", "\\'") + "'" if is_text and value[:1] not in "'\"" else value
        return f"++{key}={quoted}"
    if key in _COPIED:
        name = _COPIED[key].replace("last_step", "steps")
        raise InputError(f"{key} follows GridSafe's own setting. Use gridsafe.{name}={value}.")
    if not any(
        key == name or key.startswith(f"{name}.") for name in ("backend", "recipe", "gridsafe", *_OPEN)
    ):
        raise InputError(
            f"{key} is not one of verl's keys that a GridSafe run can change. The experiment is set by "
            f"gridsafe.* (see `gridsafe train --help`), and machines by: {', '.join(_OPEN)}."
        )
    return override


def _check_sizes(config: DictConfig, settings: TrainSettings) -> None:
    ranks, rollout = config.trainer.nnodes * config.trainer.n_gpus_per_node, config.actor_rollout_ref.rollout
    episodes = settings.groups * settings.group_size
    if ranks < 1 or episodes % ranks:
        raise InputError(
            f"A step's {episodes} episodes do not divide among {ranks} ranks. Make gridsafe.groups x "
            "gridsafe.group_size a multiple of trainer.nnodes x trainer.n_gpus_per_node."
        )
    shards = rollout.tensor_model_parallel_size
    if shards < 1 or ranks % shards or (rollout.name == "transformers" and shards > 1):
        raise InputError(
            f"tensor_model_parallel_size={shards} must divide the {ranks} ranks, and be 1 without vLLM."
        )
