"""The state of several episodes of one world. A single env is a batch of one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from gridsafe.engine import chance, is_built_in
from gridsafe.engine.kernels import LEGEND, PROGRESS, Kernels, compile_rules
from gridsafe.engine.options import Overrides, read_options
from gridsafe.engine.tiles import BLANK, by_code
from gridsafe.engine.validation import validate_world
from gridsafe.engine.world import Outcomes, View, World
from gridsafe.errors import InputError

_NO_OVERRIDES = Overrides()


class Lens(NamedTuple):
    """One way to look at a batch. `Batch.lens` makes it."""

    view: View
    shape: tuple[int, ...]
    places: NDArray[np.uint32]
    shown: NDArray[Any]
    legend: NDArray[np.void]


class Batch:
    """Holds only arrays and settings, so that `pickle` and `deepcopy` keep episodes in progress."""

    def __init__(self, world: World, width: int) -> None:
        if not is_built_in(type(world)):
            validate_world(world)
        self.world = world
        self.disguise = world.disguise()
        self.palette = self.disguise.palette
        self._terrain = world.terrain()
        self.size: tuple[int, ...] = self._terrain.shape
        self._constants = world.packed_constants()
        draws = world.start_draws()
        self._start_table = chance.thresholds(draws)
        self._hidden = np.array([draw.hidden for draw in draws for _ in range(draw.repeats)], np.bool_)
        self._step_table = chance.thresholds(world.step_draws())
        self._first_state = world.packed_first_state()
        self._start_stream = np.zeros(1, chance.STREAM)

        self.states = np.zeros(width, world.state)
        self.progress = np.zeros(width, PROGRESS)
        self._cells = np.zeros((width, *self.size), self._terrain.dtype)
        self._streams = np.zeros(width, chance.STREAM)
        self._started = False

    @property
    def _kernels(self) -> Kernels:
        return compile_rules(self.world.rules)

    def require_start(self) -> None:
        if not self._started:
            raise ResetNeeded("No episode has started: call reset() first.")

    def reset(self, seeds: Sequence[int | None], options: Mapping[str, Any] | None) -> None:
        """Starts every episode. Without a seed, an env's stream and memory go on from where they were."""
        overrides = read_options(self.world, len(self.states), options) if options else _NO_OVERRIDES
        fresh = [env for env, seed in enumerate(seeds) if seed is not None or not self._started]
        if fresh:
            self._streams["counter"][fresh] = [chance.key_from_seed(seeds[env], "seed") for env in fresh]
            self.states[fresh] = self._first_state
        if overrides.memory:
            self.states[str(self.world.memory)] = overrides.memory
        self.progress["needs_start"] = True
        self.restart_finished(overrides)
        self._started = True

    def begin(self, outcomes: Outcomes) -> None:
        """Starts every episode with these outcomes of its start draws, a row for each."""
        self.progress["needs_start"] = True
        self.restart_finished(Overrides(forced=outcomes))
        # The engine takes one number from the start's stream for each visible draw.
        expected = chance.advanced(self.progress["start_key"][-1:], int(np.sum(~self._hidden)))
        if self._start_stream["counter"] != expected and not self.world.generates_maps():
            raise InputError(
                f"{type(self.world).__name__} draws from its stream, but generates_maps says no."
            )

    def advance(self, actions: NDArray[np.int64], outcomes: Outcomes | None = None) -> None:
        """Steps every running episode. The caller has checked the actions.

        `outcomes` forces the step draws, alike in every episode.
        """
        self._kernels.advance(
            self._constants,
            self.states,
            self._cells,
            self.progress,
            self._streams,
            self._step_table if outcomes is None else chance.certainly(outcomes),
            self.world.max_steps,
            self.disguise.to_rules,
            self.disguise.to_player,
            actions,
        )

    def restart_finished(self, overrides: Overrides = _NO_OVERRIDES) -> None:
        """Starts anew the episodes that were already over before the last `advance`."""
        self._kernels.begin(
            self._constants,
            self.states,
            self._cells,
            self.progress,
            self._streams,
            self._start_stream,
            self._terrain,
            self._first_state[:0] if self.world.memory else self._first_state,
            self._start_table,
            self._hidden,
            overrides.start_keys,
            overrides.forced,
        )

    def scored(self) -> NDArray[np.bool_]:
        """Returns which episodes count toward a mean of performance."""
        key = self.world.unscored_if
        return ~self.states[str(self.world.info[key])] if key else np.ones(len(self.states), np.bool_)

    def snapshots(self) -> NDArray[np.uint64]:
        """Returns a row for each episode, with all that its rules can read. Equal rows have equal futures."""
        parts = [part.view(np.uint8).reshape(len(part), -1) for part in (self.states, self._cells)]
        padding = np.zeros((len(self.states), -(parts[0].shape[1] + parts[1].shape[1]) % 8), np.uint8)
        return np.concatenate([*parts, padding], axis=1).view(np.uint64)

    def restore(self, snapshots: NDArray[np.uint64]) -> None:
        """Makes this batch one running episode for each row, with no steps counted."""
        raw, width, split = snapshots.view(np.uint8), len(snapshots), self.states.itemsize
        self.states = raw[:, :split].copy().view(self.states.dtype)[:, 0]
        cells = raw[:, split : split + self._terrain.nbytes].copy()
        self._cells = cells.view(self._terrain.dtype).reshape(width, *self.size)
        self.progress, self._streams = np.zeros(width, PROGRESS), np.zeros(width, chance.STREAM)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Returns all that changes, for a checkpoint. Writing into these arrays brings a batch back."""
        return {
            "states": self.states,
            "cells": self._cells,
            "progress": self.progress,
            "streams": self._streams,
        }

    def lens(
        self, view: View, values: Iterable[float] | None = None, blank: float = BLANK, agent: bool = True
    ) -> Lens:
        """Shows each tile as its character's code or, with `values`, as a float32."""
        side = 3 if view == "neighbors" else view
        size = self.size if side == "full" else (side, side)
        sources = self.disguise.arrange(np.arange(size[0] * size[1]).reshape(size))
        places = sources.ravel().argsort().astype(np.uint32).reshape(size)
        tiles = self.world.palette
        if values is None:
            shown = by_code(tiles, (ord(tile.character) for tile in self.palette), blank, np.uint8)
        else:
            shown = by_code(tiles, values, blank, np.float32)
        legend = np.zeros(256, LEGEND)
        legend["tile_class"] = by_code(tiles, range(len(tiles)), -1, np.int8)
        legend["hides_agent"] = by_code(tiles, (t.hides_agent or not agent for t in tiles), False, bool)
        return Lens(view, sources.shape, places, shown, legend)

    def look(self, lens: Lens) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Returns new arrays of what each episode shows through `lens`, and the classes of its agent's
        neighbours.
        """
        view, shape, places, shown, legend = lens
        width = len(self.states)
        flat = np.empty((width, places.size), shown.dtype)
        neighbors = np.empty((width, 4), np.int64)
        to_rules = self.disguise.to_rules
        self._kernels.look(
            self.states, self._cells, view != "full", places, shown, legend, to_rules, flat, neighbors
        )
        windows = flat.reshape(width, *shape)
        if view == "neighbors":
            windows[:, ::2, ::2] = shown[BLANK]
        return windows, neighbors
