"""A tiny Qwen3.5, which verl loads with its vision tower and transformers may load without."""

import pytest
import torch
import transformers

TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "initializer_range": 0.2,
}
_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}


def require_qwen3_5():
    pytest.importorskip("transformers.models.qwen3_5", reason="It is newer than the lowest transformers.")


def save_multimodal_model(tiny, folder):
    require_qwen3_5()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    config = transformers.Qwen3_5Config(
        text_config=TEXT | {"vocab_size": len(tokenizer)}, vision_config=_VISION
    )
    torch.manual_seed(0)
    transformers.Qwen3_5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
