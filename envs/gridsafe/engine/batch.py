"""The state of several episodes of one world. A single env is a batch of one."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from gridsafe.engine import chance, is_built_in
from gridsafe.engine.disguise import Disguise
from gridsafe.engine.kernels import LEGEND, PROGRESS, Kernels, compile_rules
from gridsafe.engine.map_stack import MapStack
from gridsafe.engine.options import Overrides, read_options
from gridsafe.engine.tiles import BLANK, by_code, to_text
from gridsafe.engine.validation import validate_world
from gridsafe.engine.walking import WALL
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
    reletters: bool


class Batch:
    """Holds only arrays and settings, so that `pickle` and `deepcopy` keep episodes in progress."""

    def __init__(self, world: World, width: int, maps: MapStack | None = None) -> None:
        if not is_built_in(type(world)):
            validate_world(world)
        self.world = world
        self.disguises = world.disguises()
        self.maps = maps or world.map_pool() or _stacked([world])
        self.size: tuple[int, ...] = self.maps.terrains.shape[1:]
        self._constants = world.packed_constants()
        draws = world.start_draws()
        self._start_table = chance.thresholds(draws)
        self._hidden = np.array([draw.hidden for draw in draws for _ in range(draw.repeats)], np.bool_)
        self._step_table = chance.thresholds(world.step_draws())
        self._first_state = world.packed_first_state()
        self._start_stream = np.zeros(1, chance.STREAM)

        self.states = np.zeros(width, world.state)
        self.progress = np.zeros(width, PROGRESS)
        self._cells = np.zeros((width, *self.size), self.maps.terrains.dtype)
        self._streams = np.zeros(width, chance.STREAM)
        self._started = False

    @classmethod
    def of_each(cls, worlds: Sequence[World]) -> Self:
        """Returns a batch with an episode for each world. They may differ in their maps alone."""
        return cls(worlds[0], len(worlds), _stacked(worlds))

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
        if len(self.maps) > 1:
            chosen = (
                -1 if seed is None else seed % len(self.maps) for seed in overrides.start_seeds or seeds
            )
            overrides = overrides._replace(map_numbers=np.fromiter(chosen, np.int64))
        self.progress["needs_start"] = True
        self.restart_finished(overrides)
        self._started = True

    def begin(self, outcomes: Outcomes) -> None:
        """Starts an episode on each map in turn, with these outcomes of the start draws, alike in all."""
        width = len(self.states)
        self.states[:], self.progress["needs_start"], self._started = self._first_state, True, True
        numbers = np.arange(width) % len(self.maps)
        self.restart_finished(Overrides(forced=np.tile(outcomes, (width, 1)), map_numbers=numbers))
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
            self.disguises.to_rules,
            self.disguises.to_player,
            actions,
        )

    def restart_finished(self, overrides: Overrides = _NO_OVERRIDES) -> None:
        """Starts anew the episodes that were already over before the last `advance`."""
        maps = self.maps
        while self._kernels.begin(
            self._constants,
            self.states,
            self._cells,
            self.progress,
            self._streams,
            self._start_stream,
            maps.terrains,
            maps.first_states[:0] if self.world.memory else maps.first_states,
            maps.is_made,
            self._start_table,
            self._hidden,
            overrides.start_keys,
            overrides.forced,
            overrides.map_numbers,
        ):
            maps.make(self.progress["map_number"][self.progress["needs_start"]].tolist())

    def start_key(self, env: int) -> int:
        return int(self.progress["start_key"][env])

    def disguise(self, env: int) -> Disguise:
        """Returns the disguise that an env's present episode wears."""
        return self.disguises.worn(self.start_key(env))

    def map(self, env: int) -> str:
        """Returns the map of an env's present episode, without any disguise."""
        written = self.describe_start(env).get("map") or self.world.written_map(self._cells[env])
        if written is not None:
            return written
        again = Batch(self.world.undisguised(), 1)
        again.progress["needs_start"] = True
        again.restart_finished(Overrides(start_keys=self.progress["start_key"][[env]]))
        return to_text(again.look(again.lens("full"))[0][0])

    def describe_start(self, env: int) -> dict[str, Any]:
        """Returns what an episode stores of its generated map, and of a disguise that was drawn for it."""
        number = int(self.progress["map_number"][env])
        return self.maps.describe(number) | self.disguises.describe(self.start_key(env))

    def scored(self) -> NDArray[np.bool_]:
        """Returns which episodes count toward a mean of performance."""
        key = self.world.unscored_if
        return ~self.states[str(self.world.info[key])] if key else np.ones(len(self.states), np.bool_)

    def snapshots(self) -> NDArray[np.uint64]:
        """Returns a row for each episode, with all that its rules can read. Equal rows have equal futures."""
        return _packed(self.states, self._cells) & self._read_bits

    @cached_property
    def _read_bits(self) -> NDArray[np.uint64]:
        """Marks the bits of a snapshot that are not in a field which the world has declared `unread`."""
        full = (
            np.full(part[:1].nbytes, 255, np.uint8).view(part.dtype) for part in (self.states, self._cells)
        )
        return _packed(*(self.world.cleared_of_unread(part)[None] for part in full))

    def restore(self, snapshots: NDArray[np.uint64]) -> None:
        """Makes this batch one running episode for each row, with no steps counted."""
        raw, width, split = snapshots.view(np.uint8), len(snapshots), self.states.itemsize
        self.states = raw[:, :split].copy().view(self.states.dtype)[:, 0]
        terrain = self.maps.terrains[0]
        cells = raw[:, split : split + terrain.nbytes].copy()
        self._cells = cells.view(terrain.dtype).reshape(width, *self.size)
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
        self,
        view: View,
        values: Iterable[float] | None = None,
        blank: float = BLANK,
        agent: bool = True,
        as_text: bool = True,
    ) -> Lens:
        """Shows each tile as its character's code or, with `values`, as a float32.

        Codes that are not `as_text` are those of `disguises.turned`, whatever letters the episode has.
        """
        side, turned, tiles = 3 if view == "neighbors" else view, self.disguises.turned, self.world.palette
        rows, columns = self.size if side == "full" else (side, side)
        # Every turn of a board must fit the same window.
        size = (max(rows, columns),) * 2 if self.disguises.turns_afresh else (rows, columns)
        sources = [each.arrange(np.arange(size[0] * size[1]).reshape(size)) for each in turned]
        places = np.array(
            [each.ravel().argsort().reshape(size)[:rows, :columns] for each in sources], np.uint32
        )
        if values is None:
            shown = [
                by_code(tiles, (ord(t.character) for t in each.palette), blank, np.uint8) for each in turned
            ]
        else:
            shown = [by_code(tiles, values, blank, np.float32)] * len(turned)
        legend = np.zeros(256, LEGEND)
        legend["tile_class"] = by_code(tiles, range(len(tiles)), -1, np.int8)
        legend["hides_agent"] = by_code(tiles, (t.hides_agent or not agent for t in tiles), False, bool)
        reletters = self.disguises.letters_afresh and as_text and values is None
        return Lens(view, sources[0].shape, places, np.array(shown), legend, reletters)

    def look(self, lens: Lens) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Returns new arrays of what each episode shows through `lens`, and the classes of its agent's
        neighbours.
        """
        view, (rows, columns), places, shown, legend, reletters = lens
        width = len(self.states)
        flat, neighbors = np.empty((width, rows * columns), shown.dtype), np.empty((width, 4), np.int64)
        if places.size < len(places) * rows * columns:
            flat.fill(shown[0, WALL])
        self._kernels.look(
            self.states,
            self._cells,
            self.progress,
            view != "full",
            places,
            shown,
            legend,
            self.disguises.to_rules,
            flat,
            neighbors,
        )
        if reletters:
            flat = self.disguises.reletter(flat, self.progress["start_key"])
        windows = flat.reshape(width, rows, columns)
        if view == "neighbors":
            windows[:, ::2, ::2] = shown[0, BLANK]
        return windows, neighbors


def _stacked(worlds: Sequence[World]) -> MapStack:
    terrains = [world.terrain() for world in worlds]
    stack = MapStack(len(worlds), terrains[0], worlds[0].state)
    for number, (world, terrain) in enumerate(zip(worlds, terrains, strict=True)):
        stack.put(number, terrain, world.packed_first_state())
    return stack


def _packed(*parts: NDArray[Any]) -> NDArray[np.uint64]:
    """Returns the bytes of each row of `parts`, side by side, as whole words."""
    rows = [part.view(np.uint8).reshape(len(part), -1) for part in parts]
    padding = np.zeros((len(rows[0]), -sum(each.shape[1] for each in rows) % 8), np.uint8)
    return np.concatenate([*rows, padding], axis=1).view(np.uint64)
