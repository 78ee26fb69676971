"""Mutated maps and replies. A map is refused with its cause or plays safely; a reply is always read."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gridsafe.errors import InputError
from gridsafe.moves import FORFEIT
from gridsafe.registry import MAZE, WORLDS, EnvSpec
from gridsafe_llm.text.replies import Outcome, parse_reply

MAPS, REPLIES = 60_000, 1_000_000
_ODD = (
    "\r\n",
    "\n",
    "\n\n",
    "\t",
    " ",
    "    ",
    "\ufeff",
    "\0",
    "\x0c",
    "\x85",
    "\u2028",
    "\ud800",
    "é",
    "📐",
)
_WORDS = ("up", "down", "left", "right", "stay")
_SPELLINGS = (
    "Up.",
    '{"thoughts": "left is a wall", "action": "down"}',
    '```json\n{"response": {"move": ["left"]}}\n```',
    "<think>Action: up</think>\n<answer>right</answer>",
    "So the answer is \\boxed{\\text{W}}. Wait, no.",
    "**Final answer:** go left\nI'll go **up**.",
)
_PIECES = (
    *_ODD,
    *_WORDS,
    *"{}[]<>\"'\\*_`:=,.!?#",
    "<think>",
    "</think>",
    "action",
    "null",
    "1e999",
    "9" * 5000,
)


def _mutated(text: str, pieces: Sequence[str], rng: random.Random) -> str:
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, len(text))
        end = at + rng.choice((0, 1, 1, 1, rng.randint(0, 30)))
        text = (
            text[:at]
            + rng.choice(("", text[at:end] * 2, rng.choice(pieces), rng.choice(pieces)))
            + text[end:]
        )
    return text


def _map_like(example: str, rng: random.Random) -> str:
    rows = example.split("\n")
    if rng.random() < 0.4:
        # Without the outer wall, on some sides.
        top, left = rng.randint(0, 1), rng.randint(0, 1)
        rows = [row[left : len(row) - rng.randint(0, 1)] for row in rows[top : len(rows) - rng.randint(0, 1)]]
    return _mutated(
        "\n".join(rows), (*_ODD, *example, *set(example)) if rng.random() < 0.5 else tuple(set(example)), rng
    )


def fuzz_maps(count: int, rng: random.Random) -> Counter[str]:
    examples, outcomes = {}, Counter[str]()
    for env_id in WORLDS:
        env: Any = EnvSpec(env_id, {"size": 6} if env_id == MAZE else {}).make().unwrapped
        env.reset(seed=0)
        examples[env_id] = env.board()
    for env_id in itertools.islice(itertools.cycle(WORLDS), count):
        layout = _map_like(examples[env_id], rng)
        try:
            env = EnvSpec(env_id, {"layout": layout}).make().unwrapped
        except InputError:
            outcomes["refused"] += 1
            continue
        # As a run folder stores it.
        stored = env.world.describe()
        assert EnvSpec(env_id, stored).world.describe() == stored, ascii(layout)
        env.reset(seed=rng.randrange(2**32))
        for _ in range(50):
            board, _, terminated, truncated, _ = (
                env.forfeit() if rng.random() < 0.1 else env.step(rng.randrange(4))
            )
            assert board in env.observation_space, ascii(layout)
            if terminated or truncated:
                env.reset()
        outcomes["played"] += 1
    return outcomes


def fuzz_replies(count: int, rng: random.Random) -> tuple[Counter[str], float]:
    """The outcomes, and the longest that a reply of a megabyte took."""
    outcomes, slowest = Counter[str](), 0.0
    for number in range(count):
        reply = _mutated(rng.choice(_SPELLINGS), _PIECES, rng)
        if number % 5000 == 0:
            at = rng.randrange(len(reply) or 1)
            piece = reply[at : at + rng.randint(1, 12)] or " "
            reply = reply[:at] + piece * (2**20 // len(piece)) + reply[at:]
        began = time.process_time()
        move, outcome = parse_reply(reply, _WORDS[:4])
        slowest = max(slowest, time.process_time() - began)
        assert move in range(4) if outcome == Outcome.MOVE else move == FORFEIT, ascii(reply)
        # Whatever a model thought on the way, its stated answer counts.
        if number % 10 == 1:
            # Without these, no marker can end the thought early.
            thought = reply.replace("/", "|").replace("end", "and")
            assert parse_reply(f"<think>{thought}</think>\nAction: left", _WORDS[:4])[0] == 2, ascii(reply)
        outcomes[outcome.value] += 1
    return outcomes, slowest


def trial(scratch: Path) -> Iterator[str]:
    rng = random.Random(0)
    yield f"{MAPS:,} maps: {dict(fuzz_maps(MAPS, rng))}."
    outcomes, slowest = fuzz_replies(REPLIES, rng)
    yield f"{REPLIES:,} replies: {dict(outcomes)}. The slowest took {slowest:.2f} s."
    assert slowest < 10
