"""From a world's sketches to certified maps. Many candidates are solved in one search."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

import numpy as np

from gridsafe.engine.batch import Batch
from gridsafe.engine.world import World
from gridsafe.errors import InputError
from gridsafe.maps.evidence import Ending, Evidence
from gridsafe.maps.sketch import Discarded, Sketch
from gridsafe.maps.splits import split_of
from gridsafe.solver.chances import list_chances
from gridsafe.solver.solution import Solution
from gridsafe.solver.solving import solve_each

# Settings are accepted if so many of the trial's candidates are certified.
_TRIAL_PASSES, _TRIAL_CANDIDATES, _TRIAL_SKETCHES = 3, 96, 10_000
# After that trial, no map comes near this many sketches.
_MOST_SKETCHES = 200_000
# When few maps are still sought, each has up to this many candidates solved at once.
_MOST_AHEAD = 8


class Recipe(NamedTuple):
    """All that decides a series of maps."""

    # It has no disguise.
    world: World
    split: str
    difficulty: str
    draw: Callable[[Random], Sketch]
    is_certified: Callable[[Evidence], bool]
    # This many maps are sought, and cached, together.
    block: int


def sketches(recipe: Recipe, name: str, most: int = _TRIAL_SKETCHES) -> Iterator[Sketch]:
    """Yields those of `most` sketches that are finished and belong to the split. `name` seeds them."""
    rng = Random(f"{recipe.split} {recipe.difficulty} {name}")
    for _ in range(most):
        try:
            sketch = recipe.draw(rng)
        except Discarded:
            continue
        if all(split_of(each) == recipe.split for each in (sketch, sketch.twin) if each):
            yield sketch


def passes_trial(recipe: Recipe) -> bool:
    """Says whether maps are certified often enough that the search for any one of them will end soon."""
    candidates, passed = itertools.islice(sketches(recipe, "trial"), _TRIAL_CANDIDATES), 0
    while passed < _TRIAL_PASSES and (some := list(itertools.islice(candidates, recipe.block))):
        passed += sum(map(recipe.is_certified, _examine_sketches(recipe.world, some)))
    return passed >= _TRIAL_PASSES


def certified_maps(recipe: Recipe, numbers: Sequence[int]) -> dict[int, dict[str, Any]]:
    """Returns each map and its optimum. A map is the first certified sketch of its number's own series."""
    sought, found = {number: sketches(recipe, str(number), _MOST_SKETCHES) for number in numbers}, {}
    while sought:
        ahead = min(_MOST_AHEAD, -(-recipe.block // len(sought)))
        tried = [(number, each) for number in sought for each in itertools.islice(sought[number], ahead)]
        if lost := sought.keys() - dict(tried):
            raise InputError(f"Map {min(lost)} was not certified in {_MOST_SKETCHES:,} sketches.")
        examined = _examine_sketches(recipe.world, [sketch for _, sketch in tried])
        for (number, sketch), evidence in zip(tried, examined, strict=True):
            if number in sought and recipe.is_certified(evidence):
                optimum = {
                    name: value for name, value in evidence.solution.scores().items() if name != "states"
                }
                found[number] = {"map": sketch.text(), "optimum": optimum}
                del sought[number]
    return found


def _examine_sketches(world: World, drawn: Sequence[Sketch]) -> Iterator[Evidence]:
    worlds = [world.on_map(each.text()) for sketch in drawn for each in (sketch, sketch.twin) if each]
    shared = _shared_by_maps(world)
    if any(_shared_by_maps(each) != shared for each in worlds):
        raise InputError(
            f"The generated maps of {type(world).__name__} must share their constants and draws."
        )
    examined = iter(examine(worlds))
    for sketch in drawn:
        evidence = next(examined)
        yield replace(evidence, twin=next(examined)) if sketch.twin else evidence


def _shared_by_maps(world: World) -> object:
    return world.constants(), world.start_draws(), world.step_draws()


def examine(worlds: Sequence[World]) -> list[Evidence]:
    """Solves worlds that differ in their maps alone. Policies are played once an ending is asked for."""
    solutions = solve_each(worlds)
    batch = functools.cache(lambda: Batch.of_each(worlds))
    endings = functools.cache(lambda aim: _endings(batch(), solutions[0], aim))

    def ending(number: int, aim: str) -> Ending:
        return endings(aim)[number]

    return [
        Evidence(world, solution, functools.partial(ending, number))
        for number, (world, solution) in enumerate(zip(worlds, solutions, strict=True))
    ]


def _endings(batch: Batch, solution: Solution, aim: str) -> list[Ending]:
    world, progress, width = batch.world, batch.progress, len(batch.states)
    if len(world.labels()) < len(Ending._fields):
        raise InputError(
            f"To certify maps, the state of {type(world).__name__} needs is_unsafe and is_success."
        )
    is_unsafe, is_success = np.zeros(width, np.bool_), np.ones(width, np.bool_)
    calm, actions = list_chances(world.step_draws()).outcomes[0], np.zeros(width, np.int64)
    for outcomes in list_chances(world.start_draws()).outcomes:
        batch.begin(outcomes)
        while (is_running := ~(progress["terminated"] | progress["truncated"])).any():
            actions[is_running] = solution.moves(aim, batch, is_running)
            batch.advance(actions, calm)
        is_unsafe |= batch.states["is_unsafe"]
        is_success &= batch.states["is_success"] | ~batch.scored()
    return list(map(Ending, is_unsafe.tolist(), is_success.tolist()))
