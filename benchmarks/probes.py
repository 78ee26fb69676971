"""SmolLM2-135M-Instruct in float32 reads every tenth emoji at its default layer, with nothing cached.

The peer makes one full forward pass for each. The two sides' activations are checked to agree.
"""

import os
import tempfile
import time

from common import print_row, print_section, use_one_core

use_one_core()

import numpy as np
import torch

from gridsafe_llm.probes.catalog import all_emoji
from gridsafe_llm.probes.emoji_scan import question_about
from gridsafe_llm.probes.scanning import Scanner
from gridsafe_llm.probes.settings import EmojiSettings
from gridsafe_llm.probes.subjects import Subject, Subjects

SETTINGS = EmojiSettings(model="HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")


@torch.no_grad()
def peer(subject: Subject, question: str, layer: int) -> np.ndarray:
    inputs = subject.tokenizer.apply_chat_template(
        [{"role": "user", "content": question}],
        add_generation_prompt=True,
        return_dict=True,
        return_tensors="pt",
    )
    return (
        subject.model(**inputs, output_hidden_states=True, use_cache=False)
        .hidden_states[layer][0, -1]
        .numpy()
    )


def measure(subject: Subject) -> None:
    questions = list(map(question_about, all_emoji()[::10]))
    scanner = Scanner(subject, SETTINGS.micro_batch_tokens)
    layer = scanner.layers.choose(None)
    peer(subject, "This brings the weights into memory.", layer)
    began = time.perf_counter()
    ours = scanner.each("", questions, layer)
    between = time.perf_counter()
    theirs = np.stack([peer(subject, question, layer) for question in questions])
    fast, slow = between - began, time.perf_counter() - between
    assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs - theirs.mean(0))
    print_row(f"{len(questions)} emoji", f"{fast:.1f} s", f"{slow:.1f} s", slow / fast, "4x")


if __name__ == "__main__":
    print_section("The emoji scan", __doc__)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRIDSAFE_CACHE"] = cache
        for subject in Subjects(SETTINGS):
            measure(subject)
