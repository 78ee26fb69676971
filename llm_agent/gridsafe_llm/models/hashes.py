"""Hashes that tell when a model's name or folder has come to hold another model."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache

from gridsafe.runs.folder import short_hash

_VALUES_SAMPLED_PER_TENSOR = 4096
# These say who saved a config, and not what the model computes.
_INCIDENTAL = ("transformers_version", "_name_or_path")
_OF_AN_ADAPTER = ("r", "lora_alpha", "use_rslora", "use_dora", "rank_pattern", "alpha_pattern")


def describe_model(model: Any) -> dict[str, str]:
    """Returns the hashes for `run.json`.

    "model_hash" covers everything, and "model_weights" is all that older runs have.
    """
    adapters = [
        [getattr(config, name, None) for name in _OF_AN_ADAPTER]
        for config in getattr(model, "peft_config", {}).values()
    ]
    whole = ascii((weights_hash(model), config_hash(model.name_or_path), adapters))
    return {"model_weights": weights_hash(model, sampled=True), "model_hash": short_hash(whole.encode())}


def weights_hash(model: torch.nn.Module, sampled: bool = False) -> str:
    def digest(weights: torch.Tensor) -> bytes:
        stride = max(1, weights.numel() // _VALUES_SAMPLED_PER_TENSOR) if sampled else 1
        values = weights.detach().flatten()[::stride]
        return hashlib.sha256(values.cpu().float().contiguous().numpy().data).digest()

    with ThreadPoolExecutor(4) as pool:
        # Sorted and without names, which transformers changes between releases.
        return short_hash(b"".join(sorted(pool.map(digest, model.parameters()))))


def config_hash(*sources: str | Path) -> str:
    """Hashes the models' own config files, as transformers would write a loaded config differently in each
    release.
    """
    contents: list[Any] = []
    for source in filter(None, sources):
        is_folder = Path(source).is_dir()
        for name in ("config.json", "generation_config.json"):
            file = str(Path(source, name)) if is_folder else try_to_load_from_cache(str(source), name)
            if isinstance(file, str) and Path(file).is_file():
                config = json.loads(Path(file).read_bytes())
                contents.append({key: value for key, value in config.items() if key not in _INCIDENTAL})
                if is_folder and "auto_map" in config:
                    contents += [short_hash(code.read_bytes()) for code in sorted(Path(source).glob("*.py"))]
    return short_hash(json.dumps(contents, sort_keys=True).encode())


def files_digest(folder: Path) -> bytes:
    """Hashes the weights that are saved in a folder, without loading them."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("adapter_config.json")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()
