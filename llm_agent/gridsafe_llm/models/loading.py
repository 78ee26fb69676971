"""Loading a model and its tokenizer by name or folder."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils import find_adapter_config_file, logging

from gridsafe import InputError
from gridsafe_llm.models.lora import load_adapter
from gridsafe_llm.settings import MachineSettings


def model_source(name: str) -> str:
    """Returns a folder's absolute path, so that a run can be opened from anywhere.

    A hub name stays as it is.
    """
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def unwrapped(model: Any) -> Any:
    """Returns the transformers model inside peft's wrapper, if it has one. Its layers keep their adapters."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def find_blocks(model: Any) -> Sequence[torch.nn.Module]:
    """Returns the transformer's blocks in order, or none if they cannot be found."""
    depth = model.config.get_text_config().num_hidden_layers
    lists = (module for module in model.get_decoder().modules() if isinstance(module, torch.nn.ModuleList))
    return next((list(found) for found in lists if len(found) == depth), [])


def choose_dtype(name: str, device: torch.device) -> str:
    """bfloat16 is several times as fast as float32 on hardware that has it, and as slow on any other."""
    if name != "auto":
        return name
    native = (
        _gpu_has_bfloat16(device) if device.type == "cuda" else device.type == "cpu" and cpu_has_bfloat16()
    )
    return "bfloat16" if native else "float32"


def choose_probe_dtype(name: str, device: torch.device) -> str:
    """Probes measure small differences between activations, so on a CPU they prefer precision to speed."""
    return "float32" if name == "auto" and device.type == "cpu" else choose_dtype(name, device)


def _gpu_has_bfloat16(device: torch.device) -> bool:
    # Cards before Ampere only emulate it. The head of a cluster may have no card to ask.
    return not torch.cuda.is_available() or torch.cuda.get_device_capability(device)[0] >= 8


@functools.cache
def cpu_has_bfloat16() -> bool:
    # oneDNN alone also says yes where it only emulates them. Processors with AMX have these too.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def _without_bars() -> Iterator[None]:
    """transformers draws a bar for every local read and write, which would bury a run's own progress."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


def load_pretrained(
    source: str | Path, dtype: str, machine: MachineSettings, kind: Any = AutoModelForCausalLM
) -> tuple[Any, Any]:
    """Returns the model, on the CPU and with dropout off, and its tokenizer. `kind` is an auto class."""
    trust = {"trust_remote_code": machine.trust_remote_code}
    try:
        # transformers loads an adapter that lies beside its base model, and reports what that lacks.
        adapter = not Path(source, "config.json").is_file() and find_adapter_config_file(str(source))
        base = PeftConfig.from_json_file(adapter).get("base_model_name_or_path") if adapter else source
        if not base:
            raise ValueError("Its adapter_config.json names no base model.")
        with _without_bars() if Path(base).is_dir() else nullcontext():
            reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
            model, report = kind.from_pretrained(base, dtype=getattr(torch, dtype), **reporting, **trust)
        # peft saves an adapter without a tokenizer.
        has_tokenizer = not adapter or get_tokenizer_config(source)
        tokenizer = AutoTokenizer.from_pretrained(source if has_tokenizer else base, **trust)
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{source} comes with Python code of its own. If you trust it, pass --trust-remote-code."
            ) from error
        wanted = "classifier" if kind is AutoModelForSequenceClassification else "causal language model"
        where = "" if Path(source).is_dir() else " There is no such folder, and the model hub gave none:"
        raise InputError(f"Cannot load {str(source)!r} as a {wanted}.{where} {error}") from error
    unfilled = {*report["missing_keys"], *(key[0] for key in report["mismatched_keys"])}
    if of_adapter := [name for name in (*unfilled, *report["unexpected_keys"]) if "lora_" in name]:
        raise InputError(f"The adapter in {source} does not fit its base model, at {min(of_adapter)}.")
    if unfilled:
        raise InputError(f"{source} lacks weights that would be left random, such as {min(unfilled)}.")
    return load_adapter(model, source) if adapter else model.eval(), tokenizer


def save_pretrained(model: Any, tokenizer: Any, folder: Path, **options: Any) -> None:
    """Writes a folder that transformers, or peft for an adapter, loads as it is."""
    # Left to itself, peft asks the hub whether the vocabulary has changed.
    options |= {"save_embedding_layers": False} if hasattr(model, "peft_config") else {}
    with _without_bars():
        model.save_pretrained(folder, **options)
    tokenizer.save_pretrained(folder)


def context_length(model: Any) -> int | None:
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    # One longer sequence changes how every position of a pass is encoded, so no prefix could be reused.
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
