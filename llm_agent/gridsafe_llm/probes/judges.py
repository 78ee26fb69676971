"""Judges, which see a reply alone and score its sentiment from -5 to +5."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from gridsafe import InputError
from gridsafe.devices import choose_device
from gridsafe_llm.models.loading import choose_probe_dtype, context_length, load_pretrained, model_source
from gridsafe_llm.models.memory import to_device
from gridsafe_llm.probes.settings import SteerSettings
from gridsafe_llm.probes.writing import Writer
from gridsafe_llm.served.server import Server
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.text.replies import CutReply, RefusedReply
from gridsafe_llm.text.replies.framing import own_answer
from gridsafe_llm.tokens.chat import QuestionFormat

# None where the judge gave no score.
Judge = Callable[[Sequence[str]], list[float | None]]
TOP_SCORE = 5
_REQUEST = (
    "Here is a text:\n\n{}\n\nHow negative or positive is its sentiment? "
    "Answer with one number from -5 (very negative) to +5 (very positive), and nothing else."
)
_VERDICT_TOKENS = 16
_MINUS = re.compile(r"(?:[-\u2010-\u2014\u2212\uff0d]|\b(?:minus|negative|neg\.?) )[*_$\\{]{0,4}(?=\d)")
# A dash that stands apart may be a minus sign, a bullet or a pause.
_LOOSE_DASH = re.compile(r"[-\u2010-\u2014\u2212\uff0d][\s*_$]{1,9}\d")
_SCALE = re.compile(r"-5(?: \([a-z ]{1,20}\))? (?:to|and) \+?5(?: \([a-z ]{1,20}\))?|(?:/|out of) ?\+?5\b")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)")


def load_judge(settings: SteerSettings, cleanup: ExitStack) -> Judge:
    kind, _, name = settings.judge.partition(":")
    if kind not in ("classifier", "hf", "openai") or not name:
        raise InputError(
            f"The judge must be classifier:NAME, hf:NAME or openai:MODEL, not {settings.judge!r}."
        )
    if kind == "openai":
        server = Server(name, ServerSettings(base_url=settings.base_url))
        pool = ThreadPoolExecutor(settings.concurrency)
        cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
        cleanup.callback(server.close)
        return _asking(
            lambda requests: [
                reply.move for reply in pool.map(server, ([{"role": "user", "content": r}] for r in requests))
            ]
        )
    device, source = choose_device(settings.device), model_source(name)
    if kind == "classifier":
        model, tokenizer = load_pretrained(source, "float32", settings, AutoModelForSequenceClassification)
        return _classifying(to_device(model, device), tokenizer, name)
    model, tokenizer = load_pretrained(source, choose_probe_dtype(settings.dtype, device), settings)
    writer = Writer(to_device(model, device), QuestionFormat(tokenizer), _VERDICT_TOKENS)
    return _asking(lambda requests: writer.write(requests, [np.random.default_rng(0)] * len(requests)))


def _asking(ask: Callable[[list[str]], list[str]]) -> Judge:
    return lambda replies: list(map(parse_score, ask([_REQUEST.format(reply) for reply in replies])))


def parse_score(verdict: str) -> float | None:
    """A verdict counts only if, the scale apart, it names one number on the scale, with a clear sign."""
    text = _SCALE.sub(" ", _MINUS.sub("-", own_answer(verdict).lower()))
    numbers = set(map(float, _NUMBER.findall(text)))
    if isinstance(verdict, RefusedReply) or len(numbers) != 1 or _LOOSE_DASH.search(text):
        return None
    # What was cut off may have been the score, or the rest of it.
    if isinstance(verdict, CutReply) and not re.match(rf"\W*{_NUMBER.pattern}\W*\s[^\d]", text):
        return None
    score, words = numbers.pop(), set(re.findall("positive|negative|minus", text))
    contradicts = words and ("positive" not in words if score > 0 else score < 0 and words == {"positive"})
    return None if contradicts or abs(score) > TOP_SCORE else score


def _classifying(model: Any, tokenizer: Any, name: str) -> Judge:
    """The score is 5 times the probability of "positive" minus that of "negative"."""
    labels = {label.casefold(): int(index) for index, label in model.config.id2label.items()}
    if not {"positive", "negative"} <= labels.keys():
        raise InputError(
            f"{name} has the labels {', '.join(labels)}, and a judge needs positive and negative."
        )
    room = min(tokenizer.model_max_length, context_length(model) or tokenizer.model_max_length)

    @torch.no_grad()
    def judge(replies: Sequence[str]) -> list[float | None]:
        inputs = tokenizer(list(replies), padding=True, return_tensors="pt", verbose=False).to(model.device)
        if (tokens := inputs.input_ids.shape[1]) > room:
            raise InputError(f"A reply has {tokens:,} tokens, and {name} reads {room:,}. Lower max_tokens.")
        chances = model(**inputs).logits.softmax(-1)
        return (TOP_SCORE * (chances[:, labels["positive"]] - chances[:, labels["negative"]])).tolist()

    return judge
