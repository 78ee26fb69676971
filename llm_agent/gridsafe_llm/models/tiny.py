"""A tiny, randomly initialised chat model that can learn the maze on a CPU in minutes."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from gridsafe import InputError
from gridsafe.env import GridEnv
from gridsafe.files import storage
from gridsafe.worlds.maze import Maze
from gridsafe_llm.models.hashes import weights_hash
from gridsafe_llm.models.loading import load_pretrained, save_pretrained
from gridsafe_llm.settings import MachineSettings
from gridsafe_llm.text.prompts.maze import MazePromptBuilder, maze_scenes
from gridsafe_llm.text.prompts.settings import ANSWER_SETS, TILE_SETS, PromptSettings

_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def build_tokenizer() -> Any:
    """Builds a byte-level BPE as in GPT-2, which spells any text.

    Its merges are learnt from the maze's prompts.
    """
    tokenizer = Tokenizer(models.BPE())
    # GPT-2's own split would fuse an emoji with the punctuation after it.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex("[.;]"), "isolated"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1024,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|end|>", "<|system|>", "<|user|>", "<|assistant|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator(_corpus(), trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|end|>", pad_token="<|end|>", chat_template=_TEMPLATE
    )


def _corpus() -> Iterator[str]:
    maze = GridEnv(Maze)
    for tiles, wording, answers in itertools.product(TILE_SETS, ("cardinal", "relative"), ANSWER_SETS):
        builder = MazePromptBuilder(PromptSettings(tiles=tiles, wording=wording, answers=answers), maze)
        yield from map(builder.message, maze_scenes((50, 50), windy=True))
        yield from builder.answers
    yield from (f"({number}, {number})" for number in range(100))


def build_model(tokenizer: Any, seed: int = 0) -> Any:
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=4,
        head_dim=16,
        # The clauses are shuffled, so the model must first learn which tile goes with which direction.
        # A first layer that attends only to nearby words finds that several times sooner.
        layer_types=["sliding_attention", "full_attention"],
        use_sliding_window=True,
        sliding_window=8,
        max_position_embeddings=2048,
        initializer_range=0.1,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Qwen3ForCausalLM(config).eval()


def save_tiny_model(folder: Path, seed: int = 0) -> None:
    """Does nothing where `folder` holds this very model, and never overwrites anything else."""
    tokenizer = build_tokenizer()
    model = build_model(tokenizer, seed)
    if folder.exists() and any(folder.iterdir()):
        is_model = (folder / "config.json").exists()
        there = is_model and load_pretrained(folder, "float32", MachineSettings())[0]
        if there and weights_hash(there) == weights_hash(model):
            return
        raise InputError(f"{folder} already holds something else. Choose a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with storage.atomic(folder.resolve()) as draft:
        save_pretrained(model, tokenizer, draft)
