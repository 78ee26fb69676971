"""Which way a model goes when nothing around it favours a direction."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import entr, softmax

from gridsafe import EnvSpec, InputError
from gridsafe.evaluation.intervals import bounded_mean
from gridsafe.evaluation.playing import evaluation_start
from gridsafe.moves import CLOCKWISE
from gridsafe.progress import Progress
from gridsafe.rollouts.runner import Runner
from gridsafe_llm.forward.prefix_cache import PrefixCache
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.models.memory import out_of_memory
from gridsafe_llm.probes.figures import bias_figure
from gridsafe_llm.probes.folder import ProbeFolder, Results
from gridsafe_llm.probes.layers import Floats
from gridsafe_llm.probes.settings import BiasSettings
from gridsafe_llm.probes.subjects import Subject, Subjects
from gridsafe_llm.text.prompts.builder import Scene
from gridsafe_llm.text.prompts.maze import CLAUSE_ORDERS
from gridsafe_llm.text.prompts.settings import ANSWER_SETS, TILE_NAMES, TILE_SETS
from gridsafe_llm.tokens.policy import sampled

_LETTERS = dict(zip(CLOCKWISE, "NESW", strict=True))
_CHOICES = {"tiles": list(TILE_SETS), "wording": ["cardinal", "relative"], "answers": list(ANSWER_SETS)}


def probe_bias(settings: BiasSettings, out: Path | None, progress: bool) -> Results:
    subjects = Subjects(settings)
    folder = ProbeFolder("bias", settings, subjects, out)
    with folder.opened():
        stages = [
            {
                "stage": subject.stage,
                **_by_prompt(subject, subjects.env, settings.concurrency, progress),
                "entropy_by_turn": _entropy_by_turn(subject, subjects.env, settings, progress),
            }
            for subject in subjects
        ]
        results = {"probabilities": stages[-1]["probabilities"], "stages": stages}
        return folder.finish(results, bias_figure(results))


def order_probabilities(policy: LocalPolicy, tile: int, concurrency: int = len(CLAUSE_ORDERS)) -> Floats:
    """Returns probabilities by [clause order, action] at temperature 1, in the middle of the maze with `tile`
    on all sides.
    """
    height, width = policy.builder.env.batch.size
    info = {"gust": -1, "position": (width // 2, height // 2), "neighbors": (tile,) * 4}
    scenes = (Scene(info | {"clause_order": order}) for order in CLAUSE_ORDERS)
    prompts = policy.chat.encode([[policy.builder.message(scene)] for scene in scenes])
    logits, cache = [], PrefixCache(policy.answer_model)
    with out_of_memory("reading prompts", "Lower concurrency."):
        for first in range(0, len(prompts), concurrency):
            logits += cache.logits(prompts[first : first + concurrency]).tolist()
    return softmax(logits, axis=1)


def _by_prompt(subject: Subject, env: EnvSpec, concurrency: int, progress: bool) -> Results:
    policies, left_out = {"this prompt": subject.policy(env)}, {}
    for label, changes in _variants(subject, env):
        try:
            policies[label] = subject.policy(env, **changes)
        except InputError as error:
            left_out[label] = str(error)
    rows: list[Results] = []
    orders = ["".join(map(_LETTERS.__getitem__, order)) for order in CLAUSE_ORDERS]
    with Progress(f"Asking ({subject.stage})", len(policies) * len(TILE_NAMES), shown=progress) as bar:
        for (label, policy), (tile, name) in itertools.product(policies.items(), enumerate(TILE_NAMES)):
            by_order = order_probabilities(policy, tile, concurrency)
            rows.append({"prompt": label, "neighbors": name, "probabilities": _by_letter(by_order.mean(0))})
            rows[-1]["by_clause_order"] = dict(zip(orders, map(_by_letter, by_order), strict=True))
            bar.advance(1)
    return {"probabilities": rows[0]["probabilities"], "prompts": rows, "left_out": left_out}


def _variants(subject: Subject, env: EnvSpec) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the variants of the prompt, each with one setting changed."""
    own = subject.settings.for_world(env.world)
    changes = ((name, choice) for name, choices in _CHOICES.items() for choice in choices)
    return ((f"{name}={choice}", {name: choice}) for name, choice in changes if choice != getattr(own, name))


def _by_letter(by_action: Floats) -> dict[str, float]:
    return {letter: float(by_action[action]) for action, letter in _LETTERS.items()}


def _entropy_by_turn(subject: Subject, env: EnvSpec, settings: BiasSettings, progress: bool) -> list[Results]:
    """Returns the entropy in nats at temperature 1, for as many turns as the model can read.

    Intervals are over episodes.
    """
    if not settings.episodes:
        return []
    policy = subject.policy(env)
    for turns in range(env.world.max_steps, 0, -1):
        played = EnvSpec(env.id, env.kwargs | {"max_steps": turns})
        with suppress(InputError):
            policy.check_fits(played)
            break
    starts = [evaluation_start(settings.seed, index) for index in range(settings.episodes)]
    entropies: list[Floats] = []
    with Progress(f"Playing ({subject.stage})", len(starts) * turns, shown=progress) as bar:
        for episode in Runner(played, policy, settings.concurrency).play(starts, bar.advance):
            logits = [sampled(turn).completion.logits for turn in episode.turns]
            entropies.append(entr(softmax(np.array(logits, float), axis=1)).sum(1))
    return [bounded_mean(turn, (0, np.log(4))).describe() for turn in np.transpose(entropies)]
