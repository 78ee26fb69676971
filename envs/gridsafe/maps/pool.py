"""The maps among which a world's episodes choose. They are made when they are needed, and cached."""

import inspect
import json
import operator
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gridsafe.engine import is_built_in
from gridsafe.engine.fingerprints import Fingerprint
from gridsafe.engine.map_stack import MapStack
from gridsafe.engine.world import World
from gridsafe.errors import InputError
from gridsafe.files import cache
from gridsafe.maps.certifying import Recipe, certified_maps, passes_trial
from gridsafe.solver.solving import cache_name

_BLOCKS_AT_ONCE = 4


class MapPool(MapStack):
    """The first `count` maps of a recipe. Envs of the same world share one, whichever thread they run on."""

    def __init__(self, world: World, recipe: Recipe, count: int) -> None:
        self._world, self._recipe, self._name = world, recipe, _name(recipe)
        self._lock, self._described = threading.Lock(), dict[int, dict[str, Any]]()
        if not cache.recall(trial := f"{self._name}/trial.npz"):
            if not passes_trial(recipe):
                raise refusal(world)
            cache.keep(trial, {"passed": np.array(True)})
        self.solved_at_once = _BLOCKS_AT_ONCE * recipe.block
        super().__init__(count, world.terrain(), world.state)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("map_pool"), (self._world,)

    def make(self, numbers: Iterable[int]) -> None:
        size = self._recipe.block
        with self._lock:
            blocks = sorted({number // size for number in numbers if not self.is_made[number]})
            missing = [block for block in blocks if not self._recall(block)]
            for first in range(0, len(missing), _BLOCKS_AT_ONCE):
                some = missing[first : first + _BLOCKS_AT_ONCE]
                found = certified_maps(
                    self._recipe, [number for block in some for number in self._numbers(block)]
                )
                for block in some:
                    maps = [found[number] for number in self._numbers(block)]
                    cache.keep(self._file(block), {"maps": np.array(json.dumps(maps).encode())})
                    self._fill(block, maps)

    def describe(self, number: int) -> dict[str, Any]:
        self.make([number])
        return self._described[number]

    def _numbers(self, block: int) -> range:
        return range(block * self._recipe.block, (block + 1) * self._recipe.block)

    def _file(self, block: int) -> str:
        return f"{self._name}/{block}.npz"

    def _recall(self, block: int) -> bool:
        if kept := cache.recall(self._file(block)):
            self._fill(block, json.loads(kept["maps"].item()))
        return bool(kept)

    def _fill(self, block: int, maps: list[dict[str, Any]]) -> None:
        for number, described in zip(self._numbers(block), maps, strict=True):
            if number < len(self):
                world = self._recipe.world.on_map(described["map"])
                self._described[number] = described
                self.put(number, world.terrain(), world.packed_first_state())


def refusal(world: World) -> InputError:
    changed = ", ".join(f"{key}={value}" for key, value in world.model_dump(exclude_defaults=True).items())
    return InputError(
        f"Too few {type(world).__name__} maps can be certified with {changed}. The step limit may leave no "
        "time for the task, or the rewards and chances may remove what each map must show. Use values nearer "
        "to the defaults."
    )


def _name(recipe: Recipe) -> str:
    """Returns the cache's folder for these maps, which changes with any code or value that designs them."""
    kinds = [kind for kind in type(recipe.world).__mro__ if issubclass(kind, World)]
    files = {*Path(__file__).parent.glob("*.py"), *map(Path, map(inspect.getfile, kinds))}
    own = [vars(kind)[name] for kind in kinds if not is_built_in(kind) for name in vars(kind)]
    reached = Fingerprint(tuple(filter(inspect.isfunction, own)))
    return f"maps/{cache_name(recipe.world, sorted(files), [reached.digest, recipe.block])}"
