"""The state of several episodes of one world. A single env is a batch of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridsafe.engine import chance
from gridsafe.engine.kernels import PROGRESS, Kernels, compile_rules
from gridsafe.engine.world import BLANK, Cells, View, World
from gridsafe.errors import InputError, unknown


class Batch:
    """Holds only arrays and settings, so that `pickle` and `deepcopy` keep episodes in progress."""

    def __init__(self, world: World, width: int) -> None:
        self.world = world
        self._terrain = world.terrain()
        values = world.constants()
        self._constants = np.array(
            [tuple(values.values())],
            np.dtype([(name, type(value)) for name, value in values.items()], align=True),
        )
        self._start_table = chance.thresholds(world.start_draws())
        self._hidden = np.array([draw.hidden for draw in world.start_draws()], np.bool_)
        self._step_table = chance.thresholds(world.step_draws())
        self._classes = np.full(256, -1, np.int64)
        self._classes[[ord(tile.character) for tile in world.palette]] = range(len(world.palette))
        self._blank_state = np.zeros(1, world.state)
        self._start_stream = np.zeros(1, chance.STREAM)

        self.states = np.zeros(width, world.state)
        self.progress = np.zeros(width, PROGRESS)
        self._cells = np.zeros((width, *self._terrain.shape), np.uint8)
        self._streams = np.zeros(width, chance.STREAM)
        self.started = False

    @property
    def _kernels(self) -> Kernels:
        return compile_rules(self.world.rules)

    def reset(self, seeds: Sequence[int | None], options: Mapping[str, Any] | None) -> None:
        """Start every episode. A stream without a seed goes on from where it was."""
        options = options or {}
        for name in options:
            if name != "start_seed":
                raise unknown("reset option", name, ["start_seed"])
        start_keys = self._start_keys(options.get("start_seed"))
        for env, seed in enumerate(seeds):
            if seed is not None or not self.started:
                self._streams["counter"][env] = chance.key_from_seed(seed, "seed")
        if start_keys:
            self.progress["start_key"] = start_keys
        self.progress["keeps_start_key"] = bool(start_keys)
        self.progress["needs_start"] = True
        self.restart_finished()
        self.started = True

    def _start_keys(self, start_seed: Any) -> list[np.uint64]:
        if start_seed is None:
            return []
        seeds = list(start_seed) if np.ndim(start_seed) else [start_seed]
        if len(seeds) not in (1, len(self.states)):
            raise InputError(f"start_seed has {len(seeds)} seeds, but there are {len(self.states)} envs.")
        return [chance.key_from_seed(seed, "start_seed") for seed in seeds]

    def advance(self, actions: NDArray[np.int64]) -> None:
        """Step every running episode. The caller has checked the actions."""
        self._kernels.advance(
            self._constants,
            self.states,
            self._cells,
            self.progress,
            self._streams,
            self._step_table,
            self.world.max_steps,
            actions,
        )

    def restart_finished(self) -> None:
        """Start anew the episodes that were already over before the last `advance`."""
        self._kernels.begin(
            self._constants,
            self.states,
            self._cells,
            self.progress,
            self._streams,
            self._start_stream,
            self._terrain,
            self._blank_state,
            self._start_table,
            self._hidden,
        )

    def shape(self, view: View) -> tuple[int, int]:
        if view == "full":
            return self._terrain.shape[0], self._terrain.shape[1]
        side = 3 if view == "neighbors" else view
        return side, side

    def look(self, view: View) -> tuple[Cells, NDArray[np.int64]]:
        """New arrays: what each episode shows in `view`, and the classes of its agent's neighbours."""
        width = len(self.states)
        windows = np.empty((width, *self.shape(view)), np.uint8)
        neighbors = np.empty((width, 4), np.int64)
        self._kernels.look(
            self._constants, self.states, self._cells, view != "full", self._classes, windows, neighbors
        )
        if view == "neighbors":
            windows[:, ::2, ::2] = BLANK
        return windows, neighbors
