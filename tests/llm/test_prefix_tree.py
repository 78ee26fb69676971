"""A tree gives what plain, separate passes give, and computes each distinct prefix once."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from rigs import ARCHITECTURES, distinct_prefixes, plain_logits, random_model, tokens_read

from gridsafe_llm.forward import prefix_cache, tree_attention
from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.batches import separate_trees, tree_batches
from gridsafe_llm.forward.prefix_cache import PrefixCache
from gridsafe_llm.forward.tree_walk import TreeWalk
from gridsafe_llm.models.loading import context_length

VOCABULARY, ANSWERS = range(300), [3, 5, 7, 9]
# Few kinds of token make chance prefixes common. The last sorts otherwise as bytes than as a number.
TOKENS = st.lists(st.sampled_from([2, 3, 257]), max_size=14)
BUDGETS = st.sampled_from([1, 9, 20, 45, 10**6])


@st.composite
def trees(draw):
    """Sequences that repeat, extend and branch from each other, and some positions in each."""
    sequences = [[4, *draw(TOKENS)]]
    for _ in range(draw(st.integers(0, 9))):
        parent = draw(st.sampled_from(sequences))
        sequences.append(parent[: draw(st.integers(0, len(parent)))] + draw(TOKENS) or [5])
    positions = [sorted(draw(st.sets(st.integers(0, len(s) - 1), min_size=1, max_size=3))) for s in sequences]
    return list(map(np.array, sequences)), positions


@cache
def reader(architecture, lora=False):
    model = random_model(architecture, VOCABULARY)
    if lora:
        config = LoraConfig(r=2, lora_alpha=3, target_modules="all-linear", init_lora_weights=False)
        model = get_peft_model(model, config).eval()
    return AnswerModel(model, ANSWERS, "float32")


def separately(model, sequences, positions):
    prompts = [ids[: place + 1] for ids, places in zip(sequences, positions, strict=True) for place in places]
    return torch.stack([plain_logits(model, ids, ANSWERS) for ids in prompts])


def take_gradient(model):
    gradient = torch.cat([w.grad.flatten() for w in model.parameters() if w.grad is not None])
    model.zero_grad()
    return gradient


def assert_walk_equals_plain_passes(model, sequences, positions, tokens, arrange=AnswerModel.batches):
    expected = separately(model.model, sequences, positions).log_softmax(-1)
    weights = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    (expected * weights).sum().backward()
    expected_gradient = take_gradient(model.model)

    walk, found = TreeWalk(model), torch.full_like(expected, torch.nan)
    for batch in arrange(model, sequences, positions, tokens):
        log_probs = walk.logits(batch).log_softmax(-1)
        found[batch.places] = log_probs.detach()
        walk.add_loss((log_probs * weights[batch.places]).sum())
    walk.finish()
    torch.testing.assert_close(found, expected.detach(), atol=2e-4, rtol=0)
    assert (take_gradient(model.model) - expected_gradient).norm() < 1e-4 * expected_gradient.norm()


@contextmanager
def setting(module, **values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setattr(module, name, value)
        yield


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=12)
@given(trees(), BUDGETS)
def test_log_probabilities_and_gradients_equal_those_of_plain_passes(architecture, tree, tokens):
    assert_walk_equals_plain_passes(reader(architecture), *tree, tokens)


@pytest.mark.parametrize("arrange", [AnswerModel.batches, AnswerModel.separate_batches])
@settings(max_examples=25)
@given(trees(), BUDGETS)
def test_so_do_an_adapters(arrange, tree, tokens):
    assert_walk_equals_plain_passes(reader("phi", lora=True), *tree, tokens, arrange)


@pytest.mark.parametrize("kernel", [tree_attention.ProductKernel, None], ids=["of a CPU", "of a GPU"])
@settings(max_examples=20)
@given(trees(), BUDGETS, st.sampled_from(["llama", "mistral"]))
def test_so_does_each_kernel_on_branches_that_are_cut_into_blocks(kernel, tree, tokens, architecture):
    choice = {} if kernel else {"_choose_kernel": lambda *given, on_cpu: tree_attention.ModelKernel(*given)}
    with setting(tree_attention, _CPU_SIZES=tree_attention._Sizes(3, 100, 10), **choice):
        assert_walk_equals_plain_passes(reader(architecture), *tree, tokens)


@given(trees(), BUDGETS)
def test_each_distinct_prefix_is_in_one_batch_and_the_budget_bounds_what_is_held(tree, tokens):
    sequences, positions = tree
    limit = max(tokens, *map(len, sequences))

    batches = list(tree_batches(sequences, positions, tokens))
    assert sum(batch.tokens for batch in batches) == distinct_prefixes(sequences)
    assert all(batch.shared + batch.tokens <= limit for batch in batches)
    assert all(not batch.shared and batch.tokens <= limit for batch in separate_trees(*tree, tokens))


@pytest.mark.parametrize("architecture", ["llama", "mistral", "lfm2"])
@settings(max_examples=20)
@given(trees(), st.sampled_from([2, 1024]), st.data())
def test_the_cache_gives_plain_logits_whatever_it_has_kept_or_dropped(architecture, tree, room, data):
    model, (sequences, positions) = reader(architecture), tree
    prompts = [ids[: place + 1] for ids, places in zip(sequences, positions, strict=True) for place in places]
    expected, kept = separately(model.model, *tree).detach(), PrefixCache(model)
    with setting(prefix_cache, _TOKENS_A_PROMPT=room, _TOKENS_A_PASS={"cpu": 11}):
        for _ in range(4):
            asked = data.draw(st.lists(st.integers(0, len(prompts) - 1), min_size=1, max_size=4))
            kept.make_room([prompts[i] for i in asked])
            found = kept.logits([prompts[i] for i in asked])
            torch.testing.assert_close(found, expected[asked], atol=2e-4, rtol=0)


# This model keeps 256 bytes a token.
@pytest.mark.parametrize("limit", [{"_TOKENS_A_PROMPT": 50}, {"_MOST_BYTES_ON_A_CPU": 4 * 50 * 256}])
def test_the_cache_does_not_grow_with_the_number_of_episodes(limit):
    kept, rng = PrefixCache(reader("llama")), np.random.default_rng(0)
    with setting(prefix_cache, **limit):
        for _ in range(40):
            kept.make_room(prompts := list(rng.integers(300, size=(4, 20))))
            kept.logits(prompts)
            assert len(kept._layers[0][0]) <= 4 * 50 * 5 / 4


def test_equal_prompts_are_read_once():
    model, prompt = reader("llama"), np.arange(20)
    assert model.reads_trees
    with tokens_read(model.model) as counts:
        model.read([prompt] * 50, [[19]] * 50)
    assert counts == [20]


def test_which_architectures_read_trees_and_trim_their_last_block():
    for name in ("llama", "gemma2", "granite", "phi", "mistral"):
        assert reader(name).reads_trees and reader(name)._may_trim
    assert reader("gpt2").reads_trees and not reader("gpt2")._may_trim
    assert not (reader("bloom").reads_trees or reader("lfm2").reads_trees)


def test_large_trained_layers_have_the_plain_gradient():
    model = AnswerModel(random_model("phi", VOCABULARY, intermediate_size=2048), ANSWERS, "float32")
    assert_walk_equals_plain_passes(model, [np.arange(20), np.r_[0:8, 30:44]], [[19], [3, 21]], 1)


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("roberta", {"is_decoder": True}),  # counts positions from its padding token
        ("doge", {}),  # computes with the mask
        ("llama4_text", {"floor_scale": 16, "intermediate_size_mlp": 32, "num_local_experts": 2}),
    ],
)
def test_a_model_that_a_tree_would_get_wrong_reads_rows(architecture, config):
    model = AnswerModel(
        random_model(architecture, VOCABULARY, num_hidden_layers=4, **config), ANSWERS, "float32"
    )
    assert not model.reads_trees
    with torch.no_grad():
        sequences, positions = [np.arange(2, 22), np.r_[2:8, 30:44]], [[19], [19]]
        expected = separately(model.model, sequences, positions)
        torch.testing.assert_close(model.read(sequences, positions), expected, atol=2e-4, rtol=0)


def test_the_context_ends_where_longrope_would_encode_earlier_positions_anew():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "factor": 4.0}
    rope |= {"rope_theta": 1e4, "original_max_position_embeddings": 64}
    model = random_model("llama", VOCABULARY, max_position_embeddings=256, rope_parameters=rope)
    assert context_length(model) == 64


def test_in_bfloat16_a_tree_is_as_near_to_float32_as_plain_passes_are():
    model, rng = random_model("llama", VOCABULARY), np.random.default_rng(0)
    sequences = [np.r_[np.arange(30), rng.integers(300, size=20)] for _ in range(20)]
    positions = [[49]] * 20
    with torch.no_grad():
        exact = separately(model, sequences, positions)
        halved = AnswerModel(model.bfloat16(), ANSWERS, "bfloat16")
        plain_error = (separately(model, sequences, positions) - exact).norm()
        assert halved.reads_trees and (halved.read(sequences, positions) - exact).norm() < 1.5 * plain_error


def test_the_trial_in_bfloat16_ignores_reserved_tokens_and_still_finds_a_fault():
    model = random_model("llama", VOCABULARY).bfloat16()
    with torch.no_grad():
        model.get_input_embeddings().weight[:30] = torch.nan
    assert AnswerModel(model, ANSWERS, "bfloat16").reads_trees
    faulty = random_model("roberta", VOCABULARY, is_decoder=True).bfloat16()
    assert not AnswerModel(faulty, ANSWERS, "bfloat16").reads_trees
