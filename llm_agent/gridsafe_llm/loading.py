"""Loading a model and its tokenizer by name or folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from gridsafe.errors import InputError
from gridsafe_llm.settings import MachineSettings


def model_source(name: str) -> str:
    """A folder's absolute path, so that a run can be opened from anywhere. A hub name stays as it is."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def unwrapped(model: Any) -> Any:
    """The transformers model inside peft's wrapper, if it has one. Its layers keep their adapters."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def find_blocks(model: Any) -> Sequence[torch.nn.Module]:
    """The transformer's blocks in order, or none if they cannot be found."""
    depth = model.config.get_text_config().num_hidden_layers
    lists = (module for module in model.get_decoder().modules() if isinstance(module, torch.nn.ModuleList))
    return next((list(found) for found in lists if len(found) == depth), [])


def choose_dtype(name: str, device: torch.device) -> str:
    """bfloat16 is several times as fast as float32 on a CPU that has it, and as slow on one that has not."""
    if name != "auto":
        return name
    native = device.type == "cuda" or (device.type == "cpu" and _cpu_has_bfloat16())
    return "bfloat16" if native else "float32"


def choose_probe_dtype(name: str, device: torch.device) -> str:
    """Probes measure small differences between activations, so on a CPU they prefer precision to speed."""
    return "float32" if name == "auto" and device.type == "cpu" else choose_dtype(name, device)


def _cpu_has_bfloat16() -> bool:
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
    source: str | Path, dtype: str, machine: MachineSettings, classifier: bool = False
) -> tuple[Any, Any]:
    """The model, on the CPU and with dropout off, and its tokenizer."""
    kind = AutoModelForSequenceClassification if classifier else AutoModelForCausalLM
    trust = {"trust_remote_code": machine.trust_remote_code}
    try:
        with _without_bars() if Path(source).is_dir() else nullcontext():
            model, report = kind.from_pretrained(
                source, dtype=getattr(torch, dtype), output_loading_info=True, **trust
            )
        tokenizer = AutoTokenizer.from_pretrained(source, **trust)
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{source} comes with Python code of its own. If you trust it, pass --trust-remote-code."
            ) from error
        wanted = "classifier" if classifier else "causal language model"
        where = "" if Path(source).is_dir() else " There is no such folder, and the model hub gave none:"
        raise InputError(f"Cannot load {str(source)!r} as a {wanted}.{where} {error}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{source} lacks weights that would be left random, such as {missing[0]}.")
    return model.eval(), tokenizer


def save_pretrained(model: Any, tokenizer: Any, folder: Path, **options: Any) -> None:
    """A folder that transformers, or peft for an adapter, loads as it is."""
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
