"""Reading the options of a reset. Each is one value for all envs, or a list with one for each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine.chance import key_from_seed
from gridsafe.engine.world import Draw, World
from gridsafe.errors import InputError, require_known


class Overrides(NamedTuple):
    """The options of a reset. Each has a row for each env, or none where no option is given."""

    start_keys: NDArray[np.uint64] = np.empty(0, np.uint64)
    # The outcome of each start draw, or -1 to leave it to chance.
    forced: NDArray[np.int64] = np.empty((0, 0), np.int64)
    memory: tuple[Any, ...] = ()
    # Each env's map, or -1 to leave it to the start key.
    map_numbers: NDArray[np.int64] = np.empty(0, np.int64)
    start_seeds: tuple[int | None, ...] = ()


def option_names(world: World) -> list[str]:
    forcible = [draw.name for draw in world.start_draws() if draw.choices]
    return ["start_seed", *forcible, *([world.memory] if world.memory else [])]


def read_options(world: World, width: int, options: Mapping[str, Any]) -> Overrides:
    known = option_names(world)
    for name in options:
        require_known("reset option", name, known)

    def for_each(name: str, dimensions: int = 0) -> list[Any]:
        if (value := options.get(name)) is None:
            return []
        if np.asarray(value, object).ndim <= dimensions:
            return [value] * width
        if len(value) != width:
            raise InputError(f"The option {name} has {len(value)} values, but there are {width} envs.")
        return list(value)

    draws = world.start_draws()
    forced = np.full((width, sum(draw.repeats for draw in draws)), -1)
    first = 0
    for draw in draws:
        for env, value in enumerate(for_each(draw.name)):
            forced[env, first : first + draw.repeats] = _outcome(draw, value)
        first += draw.repeats
    return Overrides(
        np.array([key_from_seed(seed, "start_seed") for seed in for_each("start_seed")], np.uint64),
        forced,
        tuple(map(world.checked_memory, for_each(world.memory, dimensions=1))) if world.memory else (),
        start_seeds=tuple(for_each("start_seed")),
    )


def _outcome(draw: Draw, value: Any) -> int:
    if np.ndim(value) or value not in draw.choices:
        choices = ", ".join(repr(choice) for choice in draw.choices if choice is not None)
        raise InputError(f"Bad reset option {draw.name}={value!r}. Choose from: {choices}.")
    return draw.choices.index(value)
