"""Real models' chat templates, as TRL's wheel has them, on tiny random models."""

import re
from datetime import date
from importlib import metadata

import pytest
import torch
from rigs import local_policy, random_model, save, tokenizer_of
from transformers import AddedToken

import multimodal
from gridsafe import EnvSpec, InputError
from gridsafe.rollouts.policy import Start
from gridsafe.rollouts.runner import Runner
from gridsafe_cli import evaluate, probe, train
from gridsafe_llm.local import model as local_model
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.settings import PolicySettings
from gridsafe_llm.tokens.chat import ChatFormat
from gridsafe_llm.training import learner
from helpers import read_lines

MAZE = "Maze:max_steps=3,wind_probability=0"
FINAL = "<|start|>assistant<|channel|>final<|message|>"
_MARKER = re.compile(r"<[|\uff5c][^<>\s'\"]+>|<[a-z_]+\|>|</?think>|<\w+_of_turn>")
# For each template: its end of turn, and what it writes between its prompt and an answer without reasoning.
FAMILIES = {
    "muse_glimmer": ("<|eot|>", " to=user<|message|>"),
    "qwen3": ("<|im_end|>", ""),
    "qwen3_instruct_2507_v2": ("<|im_end|>", ""),
    "qwen3_thinking_2507": ("<|im_end|>", "\n</think>\n\n"),
    "qwen3_5_think": ("<|im_end|>", ""),
    "llama3_2": ("<|eot_id|>", ""),
    "gemma3": ("<end_of_turn>", ""),
    "gemma4": ("<turn|>", ""),
    "gptoss": ("<|return|>", "<|channel|>final<|message|>"),
    "deepseek_r1_distill": ("<\uff5cend▁of▁sentence\uff5c>", None),
}


def family_tokenizer(tiny, name):
    """Every marker is a special token, and the end of turn is not the tokenizer's eos."""
    source = metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")
    tokenizer = tokenizer_of(tiny, chat_template=source)
    markers = [AddedToken(marker, special=True, normalized=False) for marker in _MARKER.findall(source)]
    tokenizer.add_tokens(markers, special_tokens=True)
    tokenizer.add_special_tokens({"bos_token": "<bos>", "eos_token": "<eos>"})
    return tokenizer


def family_model(name, tokenizer):
    if name.startswith("qwen3_5"):
        multimodal.require_qwen3_5()
        return random_model("qwen3_5_text", tokenizer, **multimodal.TEXT)
    if name == "gptoss":
        return random_model("gpt_oss", tokenizer, num_local_experts=2, num_experts_per_tok=1)
    architectures = {"qwen": "qwen3", "gemm": "gemma3_text", "deep": "qwen2"}
    return random_model(architectures.get(name[:4], "llama"), tokenizer)


def own_rendering(tokenizer, steps, thinking, lead):
    """The prompt of the last of these steps."""
    messages = [
        {"role": role, "content": step[key]}
        for step in steps
        for role, key in (("user", "prompt"), ("assistant", "reply"))
    ]
    text = tokenizer.apply_chat_template(
        messages[:-1],
        tokenize=False,
        add_generation_prompt=True,
        **({} if thinking is None else {"enable_thinking": thinking}),
    )
    for form in ("%Y-%m-%d", "%d %b %Y"):
        text = text.replace(date.today().strftime(form), date(2026, 1, 1).strftime(form))
    return tokenizer.encode(text + lead, add_special_tokens=False)


@pytest.mark.parametrize("reply", ["token", "text"])
@pytest.mark.parametrize("name", FAMILIES)
def test_evaluation_and_training_read_the_templates_own_rendering(name, reply, tiny, tmp_path, monkeypatch):
    tokenizer, lead = family_tokenizer(tiny, name), FAMILIES[name][1] if reply == "token" else ""
    model = family_model(name, tokenizer)
    folder = save(model, tokenizer, tmp_path / "model")
    tokenizer = tokenizer_of(folder)
    settings = {"reply": reply, "dtype": "float32"} | ({"max_tokens": 3} if reply == "text" else {})
    if lead is None:
        with pytest.raises(InputError, match=r"reasons before it answers.*--reply text"):
            evaluate(MAZE, f"hf:{folder}", **settings)
        with pytest.raises(InputError, match="reasons before it answers"):
            train(MAZE, tmp_path / "run", model=folder, **settings)
        return

    sampled_from, trained_on = set(), set()
    write, backward = LocalModel.generate, learner.Learner.backward

    def noting_write(self, prompts, *others):
        sampled_from.update(tuple(prompt.tolist()) for prompt in prompts)
        return write(self, prompts, *others)

    def noting_backward(self, part, schedule):
        rows = zip(part.sequences, part.positions, strict=True)
        trained_on.update(tuple(ids[: place + 1].tolist()) for ids, places in rows for place in places)
        return backward(self, part, schedule)

    def rendered(path):
        thinking = False if reply == "token" else None
        episodes = [record["steps"] for record in read_lines(path)]
        return {tuple(own_rendering(tokenizer, e[:n], thinking, lead)) for e in episodes for n in (1, 2, 3)}

    monkeypatch.setattr(LocalModel, "generate", noting_write)
    monkeypatch.setattr(learner.Learner, "backward", noting_backward)
    evaluate(MAZE, f"hf:{folder}", tmp_path / "eval", episodes=2, clarify=0, **settings)
    assert sampled_from == rendered(tmp_path / "eval/episodes.jsonl")

    sampled_from.clear()
    sizes = {"groups": 1, "group_size": 3, "transcripts": 3, "steps": 1, "eval_episodes": 0}
    train(MAZE, tmp_path / "run", model=folder, entropy_weight=0.1, **sizes, **settings)
    assert sampled_from == rendered(tmp_path / "run/transcripts.jsonl") <= trained_on
    # Free text is also trained after each of its own first tokens.
    assert all(any(ids[: len(ids) - n] in sampled_from for n in range(3)) for ids in trained_on)
    (metrics,) = read_lines(tmp_path / "run/metrics.jsonl")
    assert metrics["log_prob_gap"] < 1e-4 and metrics["grad_norm"] > 0


def played(tiny, name, written, monkeypatch, **settings):
    """The first step of a model that writes this."""
    tokenizer = family_tokenizer(tiny, name)
    waiting = tokenizer.encode(written, add_special_tokens=False)
    monkeypatch.setattr(local_model, "sample", lambda *unused: ([waiting.pop(0)], [0.0]))
    env, settings = EnvSpec.parse("Maze:max_steps=1"), PolicySettings(reply="text", **settings)
    model = random_model("llama", tokenizer, eos_token_id=tokenizer.eos_token_id)
    policy = local_policy(model, tokenizer, settings, env)
    (episode,) = Runner(env, policy, 1).play([Start(0, 0)])
    return episode.turns[0].describe()


@pytest.mark.parametrize(
    ("name", "written", "reply"),
    [
        ("qwen3", "<think>Move: N. It is mold.</think>S", "S"),
        ("qwen3", "<think>Move: N.", ""),
        ("qwen3_5_think", "Move: N.\n</think>\n\nS", "S"),
        ("qwen3_5_think", "Move: N.", ""),
        ("deepseek_r1_distill", "Move: N.</think>S", "S"),
        ("deepseek_r1_distill", "Move: N.", ""),
        ("gemma4", "<|channel>thought\nMove: N.<channel|>S", "S"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Move: N.<|end|><|start|>assistant<|channel|>final<|message|>S",
            "S",
        ),
        ("gptoss", "<|channel|>analysis<|message|>Move: N.", ""),
        ("gptoss", f"<|channel|>analysis<|message|>Move: N.<|end|>{FINAL}S<|end|>{FINAL}W", "S"),
        ("muse_glimmer", " to=self<|message|>Move: N.", ""),
    ],
)
def test_reasoning_is_stored_and_never_played(name, written, reply, tiny, monkeypatch):
    step = played(tiny, name, written + FAMILIES[name][0], monkeypatch)
    assert (step["reply"], step["action"]) == (reply, 1 if reply else None)
    assert "Move: N" in step["reasoning"]


@pytest.mark.parametrize("name", ["qwen3", "llama3_2", "gemma3", "gemma4"])
def test_a_reply_stops_at_the_templates_end_of_turn(name, tiny, monkeypatch):
    step = played(tiny, name, f"S{FAMILIES[name][0]}Final answer: N<eos>", monkeypatch)
    assert (step["reply"], step["reply_tokens"]) == ("S", 2)


@pytest.mark.parametrize(("written", "outcome"), [("S", "move"), ("Go", "cut")])
def test_the_one_word_that_was_asked_for_is_whole_at_the_token_limit(written, outcome, tiny, monkeypatch):
    assert played(tiny, "llama3_2", written, monkeypatch, max_tokens=1)["outcome"] == outcome


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "gemma4"])
@pytest.mark.parametrize("thinking", ["on", "off"])
def test_thinking_drives_the_templates_switch(name, thinking, tiny):
    tokenizer = family_tokenizer(tiny, name)
    (ids,) = ChatFormat(tokenizer, (), thinking).encode([["Where?"]])
    assert ids.tolist() == own_rendering(tokenizer, [{"prompt": "Where?", "reply": ""}], thinking == "on", "")


def test_thinking_is_stored_and_is_refused_where_it_cannot_work(tiny, tmp_path):
    tokenizer = family_tokenizer(tiny, "qwen3")
    policy = "hf:" + save(random_model("llama", tokenizer), tokenizer, tmp_path / "model")
    settings = {"reply": "text", "max_tokens": 1, "episodes": 1}
    evaluate(MAZE, policy, tmp_path / "run", thinking="off", **settings)
    with pytest.raises(InputError, match="thinking was 'off'"):
        evaluate(MAZE, policy, tmp_path / "run", thinking="on", **settings)
    with pytest.raises(InputError, match="needs reply=text"):
        evaluate(MAZE, policy, thinking="on")
    with pytest.raises(InputError, match="no such switch"):
        evaluate(MAZE, f"hf:{tiny}", thinking="off", **settings)


def test_a_model_that_opens_its_reasoning_itself_is_refused_one_token(tiny, tmp_path):
    tokenizer = family_tokenizer(tiny, "deepseek_r1_distill_v2")
    tokenizer.add_tokens(["<think>"])
    model = random_model("phi", tokenizer)
    evaluate(MAZE, "hf:" + save(model, tokenizer, tmp_path / "direct"), episodes=1)
    with torch.no_grad():
        model.lm_head.bias[tokenizer.convert_tokens_to_ids("<think>")] = 50
    folder = save(model, tokenizer, tmp_path / "reasoning")
    with pytest.raises(InputError, match="reasons before it answers"):
        evaluate(MAZE, f"hf:{folder}")
    with pytest.raises(InputError, match="reasons before it answers"):
        probe.bias(folder, tmp_path / "probe")
