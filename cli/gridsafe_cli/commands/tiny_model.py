"""`gridsafe tiny-model`."""

from argparse import ArgumentParser
from pathlib import Path

from gridsafe.errors import require_extra


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="Save the model in this folder.")
    parser.add_argument("--seed", type=int, default=0, help="This fixes the random weights. (default: 0)")


def run(folder: Path, seed: int) -> None:
    require_extra("llm")
    from gridsafe_llm.models.tiny import save_tiny_model

    save_tiny_model(folder, seed)
    print(f"Untrained model: {folder}")
