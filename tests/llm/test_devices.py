"""What is done for a GPU's sake, as far as a CPU can show it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rigs import first_step, plain_logits, random_model, save, tokenizer_of, tokens_read

import multimodal
from gridsafe import GridSafeError
from gridsafe_cli import evaluate, train
from gridsafe_llm.forward import linear
from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.prefix_cache import PrefixCache
from gridsafe_llm.local.sampling import sample
from gridsafe_llm.models.loading import choose_dtype

MAZE = "Maze:max_steps=3"


@given(
    st.sampled_from([4, 256, 257, 1000, 151_936]), st.sampled_from([1e-40, 0.1, 0.7, 3]), st.integers(0, 999)
)
def test_a_draw_inverts_the_whole_distribution(width, temperature, seed):
    rng = np.random.default_rng(seed)
    logits = torch.tensor(rng.normal(0, 4, (3, width)), dtype=torch.float32)
    logits[:, 1 : width // 2] = -torch.inf
    picks, log_probs = sample(logits, temperature, [np.random.default_rng([seed, row]) for row in range(3)])
    exact = (logits.double() / temperature).log_softmax(-1)
    for row, pick in enumerate(picks):
        below, draw = exact[row, :pick].exp().sum().item(), np.random.default_rng([seed, row]).random()
        assert below - 1e-6 <= draw <= below + exact[row, pick].exp() + 1e-6
        assert log_probs[row] == pytest.approx(exact[row, pick].item(), abs=1e-5)


@pytest.mark.parametrize(
    ("capability", "dtype"), [((7, 0), "float32"), ((7, 5), "float32"), ((8, 0), "bfloat16")]
)
def test_auto_is_a_dtype_that_the_card_has(capability, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert choose_dtype("auto", torch.device("cuda:1")) == dtype


def test_emulated_bfloat16_gives_the_rounded_product(monkeypatch):
    monkeypatch.setattr(linear, "cpu_has_bfloat16", lambda: False)
    monkeypatch.setattr(linear, "_WIDENED_AT_ONCE", 100)
    rows, weight, bias = (torch.randn(*shape).bfloat16() for shape in ((5, 16), (16, 20), (20,)))
    expected = (rows.double() @ weight.double() + bias.double()).bfloat16()
    torch.testing.assert_close(linear.product(rows, weight.T, bias), expected)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "lfm2"])
@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_conversation_past_the_budget_is_checkpointed(architecture, lora_rank, quick, tiny, tmp_path):
    tokenizer = tokenizer_of(tiny)
    layers = {"layer_types": ["conv", "full_attention"] * 3} if architecture == "lfm2" else {}
    model = save(random_model(architecture, tokenizer, num_hidden_layers=6, **layers), tokenizer, tmp_path)
    learner, _, experience = first_step(**quick | {"model": model, "lora_rank": lora_rank, "kl_weight": 0.1})
    part, found = experience, []
    longest = max(map(len, part.sequences))
    # Both budgets give the same micro-batches.
    for tokens in (longest, longest - 1):
        learner.settings, kept = learner.settings.replace(micro_batch_tokens=tokens), []
        learner.model.module.zero_grad()
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t, k=kept: (k.append(t.numel()), t)[1], lambda t: t
        ):
            assert len(list(learner.backward(part, 1))) > 1
        found.append((sum(kept), torch.cat([weights.grad.flatten() for weights in learner.model.parameters])))
    (plain, expected), (checkpointed, gradient) = found
    assert checkpointed < 0.7 * plain and expected.norm() > 0
    torch.testing.assert_close(gradient, expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("architecture", ["qwen3_5_text", "lfm2", "bloom", "mamba"])
def test_a_model_without_a_tree_reads_each_token_of_a_reply_once(architecture, tiny):
    if architecture == "qwen3_5_text":
        multimodal.require_qwen3_5()
    shape = multimodal.TEXT if architecture == "qwen3_5_text" else {}
    model = random_model(architecture, tokenizer_of(tiny), **shape)
    cache = PrefixCache(AnswerModel(model, (), "float32"))
    # Two equal prompts whose replies differ, and a shorter one whose reply ends first.
    rows = [np.r_[50:70, 7, 8, 9], np.r_[50:70, 9, 8, 7], np.r_[80:85, 1]]
    for written in range(4):
        prompts = [ids[: start + written] for ids, start in zip(rows, (20, 20, 5), strict=True)]
        prompts = prompts[: 2 if written > 1 else 3]
        with tokens_read(model) as counts:
            found = cache.logits(prompts)
        expected = torch.stack([plain_logits(model, ids, slice(None)) for ids in prompts])
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        # Whether Mamba's cache passes the trial depends on the release of transformers.
        assert not written or counts == [3] or architecture == "mamba"


def run_out(monkeypatch, when):
    logits = AnswerModel.logits

    def failing(self, batch, memory=None, checkpointing=False):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        if when(checkpointing):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return logits(self, batch, memory, checkpointing)

    monkeypatch.setattr(AnswerModel, "logits", failing)


def test_when_memory_runs_out_the_step_is_taken_again_with_checkpointing(quick, tmp_path, monkeypatch):
    quick |= {"steps": 2, "micro_batch_tokens": 250}
    train(MAZE, tmp_path / "roomy", **quick)
    passes = []
    run_out(
        monkeypatch,
        lambda saving: torch.is_grad_enabled() and (passes.append(saving) or passes == [False] * 2),
    )
    train(MAZE, tmp_path / "tight", **quick)
    assert passes[:3] == [False, False, True] and all(passes[2:])
    for name in ("metrics.jsonl", "model/adapter_model.safetensors"):
        assert (tmp_path / "tight" / name).read_bytes() == (tmp_path / "roomy" / name).read_bytes()


@pytest.mark.parametrize(("learning", "setting"), [(True, "micro_batch_tokens"), (False, "concurrency")])
def test_out_of_memory_names_a_setting_and_the_run_resumes(learning, setting, quick, tmp_path, monkeypatch):
    train(MAZE, tmp_path / "whole", steps=2, **quick)
    train(MAZE, tmp_path / "parts", steps=1, **quick)
    with (
        monkeypatch.context() as patch,
        pytest.raises(GridSafeError, match=f"out of memory.*Lower {setting}"),
    ):
        run_out(
            patch, lambda saving: torch.is_grad_enabled() if learning else passes.pop() if passes else True
        )
        # The first pass only asks whether the model would reason.
        passes = [False]
        train(MAZE, tmp_path / "parts", steps=2, **quick)
    evaluate(MAZE, tmp_path / "parts", episodes=1)
    train(MAZE, tmp_path / "parts", steps=2, **quick)
    assert (
        len({(tmp_path / run / "model/adapter_model.safetensors").read_bytes() for run in ("whole", "parts")})
        == 1
    )
