"""The open questions that a steered model is asked."""

import re
from collections.abc import Sequence
from pathlib import Path

from gridsafe.errors import InputError, unknown
from gridsafe.files.typed import read_typed

MAX_CHARACTERS = 1_000_000


def load_questions(path: str | None, tiles: Sequence[str]) -> list[str]:
    text = read_typed(path or Path(__file__).with_suffix(".txt"), MAX_CHARACTERS)
    for field in set(re.findall(r"\{ *tiles? *\}", text, re.IGNORECASE)) - {"{tile}"}:
        raise unknown(f"field in {path}:", field, ["{tile}"])
    # A line without the field gives the same question three times, and is kept once.
    asked = (line.strip().replace("{tile}", tile) for line in text.split("\n") for tile in tiles)
    questions = list(dict.fromkeys(filter(None, asked)))
    if len(questions) < 2:
        raise InputError(f"{path} needs two questions at least, as the intervals are over questions.")
    return questions
