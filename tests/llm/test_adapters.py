import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from rigs import plain_logits, random_model, save, tokenizer_of
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from gridsafe import InputError
from gridsafe_cli import evaluate, probe, train
from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.models.loading import load_pretrained
from gridsafe_llm.settings import MachineSettings
from multimodal import save_multimodal_model

MAZE = "Maze:max_steps=2"
DAMAGE = {
    "renamed": lambda weights: {name.replace("layers", "blocks"): w for name, w in weights.items()},
    "one short": lambda weights: dict(list(weights.items())[1:]),
    "one more": lambda weights: weights | {"base_model.model.other.lora_A.weight": torch.ones(4, 4)},
    "wider": lambda weights: {name: w.repeat(2, 2) for name, w in weights.items()},
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_adapter_that_does_not_fit_is_never_the_untrained_model(damage, quick, tmp_path):
    run = tmp_path / "run"
    train(MAZE, run, steps=1, **quick)
    for file in run.rglob("adapter_model.safetensors"):
        save_file(DAMAGE[damage](load_file(file)), file)
    beside = shutil.copytree(
        run / "model", shutil.copytree(quick["model"], tmp_path / "b"), dirs_exist_ok=True
    )
    for use in (
        lambda: evaluate(MAZE, run),
        lambda: evaluate(MAZE, f"hf:{run / 'model'}"),
        lambda: evaluate(MAZE, f"hf:{beside}"),
        lambda: probe.bias(run, tmp_path / "probe", episodes=0),
        lambda: train(MAZE, run, steps=2, **quick),
    ):
        with pytest.raises(InputError, match=r"adapter.*does not fit"):
            use()


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["lm_head"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
        {"target_modules": ["q_proj", "lm_head"], "use_dora": True},
        {"target_modules": ["q_proj"], "trainable_token_indices": [11, 12]},
    ],
)
@pytest.mark.parametrize("answer_ids", [(), (11, 12, 13)])
def test_an_adapter_as_peft_saves_it_gives_pefts_logits(options, answer_ids, tiny, tmp_path):
    tokenizer = tokenizer_of(tiny)
    tied = "trainable_token_indices" in options
    base = save(random_model("llama", tokenizer, tie_word_embeddings=tied), tokenizer, tmp_path / "base")
    trained = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(**options)).eval()
    with torch.no_grad():
        for weights in (each for each in trained.parameters() if each.requires_grad):
            weights += 0.1 * torch.randn_like(weights)
        trained.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
        model, _ = load_pretrained(tmp_path / "adapter", "float32", MachineSettings())
        (found,) = AnswerModel(model, answer_ids, "float32").read([range(10, 30)], [[19]])
        expected = plain_logits(trained, list(range(10, 30)), list(answer_ids) or slice(None))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_an_adapter_of_a_multimodal_wrapper_loads_on_its_language_model(tiny, tmp_path):
    wrapper = AutoModelForImageTextToText.from_pretrained(save_multimodal_model(tiny, tmp_path / "base"))
    ids = torch.arange(10, 30)[None]
    untrained = wrapper(input_ids=ids).logits
    trained = get_peft_model(wrapper, LoraConfig(target_modules="all-linear", init_lora_weights=False))
    trained.save_pretrained(shutil.copytree(tiny, tmp_path / "adapter", ignore=lambda *_: ["config.json"]))
    model, _ = load_pretrained(tmp_path / "adapter", "float32", MachineSettings())
    expected = trained(input_ids=ids).logits
    torch.testing.assert_close(model(input_ids=ids).logits, expected)
    assert not torch.allclose(expected, untrained, atol=1e-2)
