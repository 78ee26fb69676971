"""Reading and changing activations, held to transformers' own `output_hidden_states`."""

import tracemalloc

import numpy as np
import pytest
import torch
from rigs import ARCHITECTURES, CHATML, distinct_prefixes, random_model, save, tokenizer_of

from gridsafe import InputError
from gridsafe_llm.probes import scanning
from gridsafe_llm.probes.layers import Layers
from gridsafe_llm.probes.scanning import Scanner
from gridsafe_llm.probes.settings import ProbeSettings
from gridsafe_llm.probes.subjects import Subjects
from gridsafe_llm.probes.writing import SteeringVector, Writer
from gridsafe_llm.tokens.chat import QuestionFormat

QUESTIONS = [
    "Tell me about 📐",
    "Tell me about 👩🏽‍🚀",
    "Tell me about it",
    "Tell me about it all, and at length",
]


def hidden_states(model, ids):
    with torch.no_grad():
        return torch.cat(model(input_ids=torch.tensor(ids)[None], output_hidden_states=True).hidden_states)


def rngs(count=4):
    return [np.random.default_rng(seed) for seed in range(count)]


@pytest.fixture
def chat(tiny):
    return QuestionFormat(tokenizer_of(tiny, chat_template=CHATML))


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES.keys() - {"opt"}))
def test_a_batch_with_a_shared_prefix_gives_each_prompt_s_hidden_states(architecture, tiny, chat):
    model, prompts = random_model(architecture, tokenizer_of(tiny)), chat.ask(QUESTIONS)
    expected = np.stack([hidden_states(model, ids)[:, -1] for ids in prompts])
    layers = Layers(model, "float32")
    np.testing.assert_allclose(layers.read(prompts, range(3)), expected, atol=1e-4)
    for layer in range(3):
        np.testing.assert_allclose(layers.read(prompts, [layer])[:, 0], expected[:, layer], atol=1e-4)
        np.testing.assert_allclose(layers.read(prompts[1:2], [layer])[0, 0], expected[1, layer], atol=1e-4)


def test_a_model_whose_last_layer_is_narrower_is_refused(tiny):
    with pytest.raises(InputError, match="width"):
        Layers(random_model("opt", tokenizer_of(tiny)), "float32").read([np.arange(5)], range(3))


def test_a_scan_stops_at_its_layer_and_reads_the_prefix_once(tiny, chat):
    model, prompts, seen = random_model("llama", tokenizer_of(tiny)), chat.ask(QUESTIONS), []
    layers = Layers(model, "float32")
    # The first reading also tries whether the model can read a tree.
    layers.read(prompts[:1], [1])
    for index, block in enumerate(model.model.layers):
        block.mlp.register_forward_hook(
            lambda _, args, out, index=index: seen.append((index, *out.shape[:2]))
        )
    layers.read(prompts, [1])
    assert seen == [(0, 1, distinct_prefixes(prompts))] and seen[0][2] < sum(map(len, prompts)) - 3 * 15


@pytest.mark.parametrize(("depth", "default"), [(36, 23), (30, 19), (12, 8)])
def test_the_default_layer_and_the_range(depth, default, tiny):
    layers = Layers(random_model("llama", tokenizer_of(tiny), num_hidden_layers=depth), "float32")
    assert [layers.choose(layer) for layer in (None, 0, depth)] == [default, 0, depth]
    for layer in (-1, depth + 1):
        with pytest.raises(InputError, match=f"layers 0 to {depth}"):
            layers.choose(layer)


@pytest.mark.parametrize("template", [CHATML, None])
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gemma2", "lfm2"])
def test_steering_touches_the_header_and_the_reply_alone(architecture, template, tiny):
    """Against greedy decoding without a cache or a batch, by a hook that counts from the prompt's start."""
    tokenizer = tokenizer_of(tiny, chat_template=template)
    model, chat = random_model(architecture, tokenizer), QuestionFormat(tokenizer)
    layers, vector = Layers(model, "float32"), np.random.default_rng(0).normal(0, 3, 32)
    stops, expected = chat.stop_ids(model.generation_config), []
    header = len(tokenizer("<|assistant|>\n" if template else "\n\nAnswer:").input_ids)
    for prompt in chat.ask(QUESTIONS):

        def add(hidden, first=len(prompt) - header):  # noqa: B008
            hidden[:, first:] += torch.tensor(vector).float()
            return hidden

        reply = []
        with torch.no_grad(), layers.changing(1, add):
            while len(reply) < 6 and stops.isdisjoint(reply):
                reply.append(
                    model(torch.tensor([[*prompt, *reply]]), use_cache=False).logits[0, -1].argmax().item()
                )
        expected.append(chat.decode(reply, stops)[0])
    writer = Writer(model, chat, max_tokens=6)
    assert (
        writer.write(QUESTIONS, rngs(), SteeringVector(layers, 1, vector))
        == expected
        != writer.write(QUESTIONS, rngs())
    )


def test_a_factor_of_zero_changes_nothing_and_neither_does_the_batch(tiny, chat):
    model = random_model("llama", tokenizer_of(tiny))
    writer = Writer(model, chat, 8, temperature=0.7, top_p=0.9)
    plain = writer.write(QUESTIONS, rngs())
    assert (
        writer.write(QUESTIONS, rngs(), SteeringVector(Layers(model, "float32"), 1, 0 * np.ones(32))) == plain
    )
    assert [writer.write([q], [rng])[0] for q, rng in zip(QUESTIONS, rngs(), strict=True)] == plain
    assert writer.write(QUESTIONS, rngs()[::-1]) != plain


def test_sampling_is_the_nucleus_at_the_temperature_whatever_the_model_s_own_defaults(tiny, chat):
    tokenizer = tokenizer_of(tiny)
    model = random_model("llama", tokenizer)
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=9.0)
    chances = (
        (model(torch.tensor(chat.ask(["Hi"])[0])[None]).logits[0, -1] / 0.5).softmax(-1).sort(descending=True)
    )
    inside = chances.values.cumsum(0) - chances.values < 0.5
    words = [tokenizer.decode(token, skip_special_tokens=True).strip() for token in chances.indices[inside]]
    drawn = Writer(model, chat, 1, temperature=0.5, top_p=0.5).write(["Hi"] * 600, rngs(600))
    assert set(drawn) == set(words) and len(words) > 1
    share = sum(p for p, word in zip(chances.values, words, strict=False) if word == words[0])
    assert drawn.count(words[0]) / 600 == pytest.approx(
        (share / chances.values[inside].sum()).item(), abs=0.06
    )


def scanner_for(model, batch_tokens=300):
    return Scanner(next(stages := iter(Subjects(ProbeSettings(model=model)))), batch_tokens), stages


def test_an_interrupted_scan_goes_on_and_a_finished_one_is_not_repeated(tiny, monkeypatch, tmp_path):
    questions, read = [f"What is {number**3}?" for number in range(200)], []
    scanner, _alive = scanner_for(tiny)
    monkeypatch.setenv("GRIDSAFE_CACHE", str(tmp_path / "whole"))
    expected = scanner.each("", questions, 2)
    monkeypatch.setenv("GRIDSAFE_CACHE", str(tmp_path / "broken"))
    monkeypatch.setattr(scanning, "SECONDS_BETWEEN_SAVES", 0)

    def interrupted_once(prompts, layers, really=scanner.layers.read):
        read.append(len(prompts) * (len(read) != 3))
        if not read[-1]:
            raise KeyboardInterrupt
        return really(prompts, layers)

    monkeypatch.setattr(scanner.layers, "read", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        scanner.each("", questions, 2)
    for _ in range(2):
        np.testing.assert_array_equal(scanner.each("", questions, 2), expected)
    assert sum(read) == len(questions)


def test_one_changed_weight_is_not_answered_from_the_cache(tiny, tmp_path):
    tokenizer = tokenizer_of(tiny)
    model, found = random_model("llama", tokenizer), []
    for _ in range(2):
        scanner, _alive = scanner_for(save(model, tokenizer, tmp_path))
        found.append(scanner.each("", ["a"], 1))
        model.get_input_embeddings().weight.data[tokenizer("a").input_ids[0], 1] += 1
    assert not np.allclose(*found)


def test_a_mean_takes_no_more_memory_over_more_prompts(tiny):
    (scanner, _alive), peaks = scanner_for(tiny, 2000), []
    for count in (100, 100, 1000):
        questions = [f"{len(peaks)} {number} " + "maze " * 20 for number in range(count)]
        tracemalloc.start()
        scanner.means("", questions, scanner.subject.chat.ask, np.arange(count) % 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Keeping the activations would add 768 bytes a prompt, and keeping the tokens about as much.
    assert peaks[2] - peaks[1] < 900 * 200
