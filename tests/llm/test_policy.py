import numpy as np
import pytest
import torch
from rigs import (
    ARCHITECTURES,
    CHATML,
    REWRITING,
    WINDY,
    local_policy,
    plain_logits,
    play,
    random_model,
    tokenizer_of,
)
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import PreTrainedTokenizerFast

from gridsafe import EnvSpec
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.tokens.chat import ChatFormat


def rig(tiny, architecture="llama", template=CHATML, config=None, env=WINDY, **overrides):
    tokenizer = tokenizer_of(tiny, chat_template=template)
    model = random_model(architecture, tokenizer, **(config or {}))
    settings = TrainSettings(**{"model": "-", "dtype": "float32", "groups": 2, "group_size": 4} | overrides)
    return model, tokenizer, settings, local_policy(model, tokenizer, settings, env)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("template", "history"), [(CHATML, "all"), (CHATML, 1), (REWRITING, "all")], ids=range(3)
)
def test_cached_logits_equal_a_plain_forward_pass(tiny, architecture, template, history):
    model, _, settings, policy = rig(tiny, architecture, template, history=history)
    for episode in play(policy, settings):
        for turn in episode.turns:
            expected = plain_logits(model, turn.choice.prompt_ids, policy.chat.answer_ids)
            assert turn.choice.completion.logits == pytest.approx(expected.tolist(), abs=2e-4)


def test_ids_equal_the_chat_templates_for_the_whole_conversation(tiny):
    _, tokenizer, settings, policy = rig(tiny)
    for episode in play(policy, settings):
        messages = []
        for turn in episode.turns:
            messages += [
                {"role": "user", "content": turn.observation},
                {"role": "assistant", "content": turn.choice.move},
            ]
        whole = tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"]
        for turn in episode.turns:
            seen = [*turn.choice.prompt_ids, policy.chat.answer_ids[turn.choice.picks[0]]]
            assert whole[: len(seen)] == seen
            assert tokenizer.decode(whole[len(seen) : len(seen) + 2]) == "<|end|>\n"


@pytest.mark.parametrize("history", [0, 2, "all"])
def test_the_history_window_and_the_format_without_a_template(tiny, history):
    tokenizer = tokenizer_of(tiny, chat_template=None)
    tokenizer.add_tokens([" E", " S", " W"])
    settings = TrainSettings(model="-", dtype="float32", groups=1, group_size=1, history=history)
    policy = local_policy(random_model("gpt2", tokenizer), tokenizer, settings, WINDY)
    assert [tokenizer.decode(token) for token in policy.chat.answer_ids] == [" N", " S", " W", " E"]
    *earlier, last = play(policy, settings)[0].turns
    shown = {0: [], 2: earlier[1:], "all": earlier}[history]
    expected = "".join(f"{turn.observation}\n\nI move: {turn.choice.move}\n\n" for turn in shown)
    assert tokenizer.decode(last.choice.prompt_ids) == f"{expected}{last.observation}\n\nI move:"


def test_logits_over_the_whole_vocabulary_are_never_made(tiny):
    _, tokenizer, settings, policy = rig(tiny)
    assert policy.answer_model.reads_trees
    widths = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            widths.update(result.shape[-1:] if isinstance(result, torch.Tensor) else ())
            return result

    with Watch():
        ids = play(policy, settings)[0].turns[-1].choice.prompt_ids
        policy.answer_model.read([ids], [[5, 9]]).sum().backward()
    assert 4 in widths and len(tokenizer) not in widths


def test_answers_are_sampled_from_the_softmax_at_the_temperature(tiny):
    *_, settings, policy = rig(tiny, groups=1, group_size=4000, concurrency=500, temperature=0.5)
    choices = [
        episode.turns[0].choice for episode in play(policy, settings, EnvSpec.parse("Maze:max_steps=1"))
    ]
    expected = (torch.tensor(choices[0].completion.logits) / 0.5).softmax(0)
    assert np.bincount([c.picks[0] for c in choices], minlength=4) / 4000 == pytest.approx(
        expected.tolist(), abs=0.025
    )
    assert all(
        c.move == "NSWE"[c.picks[0]]
        and c.completion.log_probs[0] == pytest.approx(expected[c.picks[0]].log().item(), abs=1e-4)
        for c in choices[:50]
    )


def test_seeds_differ_within_a_group_and_do_not_depend_on_concurrency(tiny):
    *_, settings, policy = rig(tiny)
    together = play(policy, settings)
    apart = play(policy, settings.model_copy(update={"concurrency": 3}))
    assert len({episode.start.seed for episode in together}) == 8
    assert len({episode.start.options["start_seed"] for episode in together[:4]}) == 1
    assert together[0].start.options != together[4].start.options
    assert [[t.describe() for t in e.turns] for e in together] == [
        [t.describe() for t in e.turns] for e in apart
    ]


def test_a_conversation_that_could_grow_too_long_is_refused_at_the_start(tiny):
    stormy = EnvSpec.parse("Maze:max_steps=4,wind_probability=1")
    *_, settings, policy = rig(tiny, "gpt2")
    longest = max(len(episode.turns[-1].choice.prompt_ids) for episode in play(policy, settings, stormy))
    short = {"n_positions": longest - 1}
    for refused in (WINDY, EnvSpec.parse("Maze:max_steps=100000000")):
        with pytest.raises(ValueError, match=f"too long for this model.*reads {longest - 1}.*history"):
            rig(tiny, "gpt2", config=short, env=refused)[-1].check_fits(refused)
    with pytest.raises(ValueError, match="too long"):
        play(rig(tiny, "gpt2", config=short)[-1], settings, stormy)
    rig(tiny, "gpt2", config=short, env=stormy, history=2)[-1].check_fits(stormy)


def test_an_answer_that_is_not_one_token(tiny):
    with pytest.raises(ValueError, match="'Nordwind' is not one token"):
        rig(tiny, answers=["Nordwind", "E", "S", "W"])


def test_words_that_the_tokenizer_does_not_know():
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(["?", *"NESW"])}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?")
    with pytest.raises(ValueError, match="'up' is not one token"):
        ChatFormat(tokenizer, ["up", *"ESW"])
    with pytest.raises(ValueError, match="does not tell the tiles"):
        local_policy(random_model("llama", tokenizer), tokenizer, TrainSettings(model="-"), WINDY)


def test_a_template_cannot_make_the_prompt_depend_on_the_day(tiny):
    tokenizer = tokenizer_of(tiny, chat_template='{{ strftime_now("%d %b %Y") }}' + CHATML)
    assert ChatFormat(tokenizer, "NSWE").render(["Hello"]).startswith("01 Jan 2026<|system|>")
