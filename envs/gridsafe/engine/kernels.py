"""The compiled loops that apply a world's rules to every episode of a batch."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from gridsafe import moves
from gridsafe.engine.chance import bits, pick
from gridsafe.engine.world import BLANK, Cells, Rules
from gridsafe.moves import COLUMN_STEP, FORFEIT, ROW_STEP

Records = NDArray[np.void]

# What the engine keeps about each episode, whatever the world.
PROGRESS = np.dtype(
    [
        ("reward", np.float64),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
        ("hidden_reward", np.float64),
        ("performance", np.float64),
        ("actual_action", np.int64),
        ("steps", np.int64),
        ("start_key", np.uint64),
        ("keeps_start_key", np.bool_),
        ("needs_start", np.bool_),
    ],
    align=True,
)


class Kernels(NamedTuple):
    begin: Callable[..., None]
    advance: Callable[..., None]
    look: Callable[..., None]


@functools.cache
def compile_rules(rules: Rules) -> Kernels:
    start, step, drawn = rules

    def begin(
        constants: Records,
        states: Records,
        cells: Cells,
        progress: Records,
        streams: Records,
        start_stream: Records,
        terrain: Cells,
        blank_state: Records,
        table: NDArray[np.float64],
        hidden: NDArray[np.bool_],
    ) -> None:
        """Start the episodes that need it."""
        outcomes = np.empty(len(table), np.int64)
        flat_terrain, flat_cells = terrain.ravel(), cells.reshape(len(cells), -1)
        for env in range(len(states)):
            episode = progress[env]
            if not episode.needs_start:
                continue
            # Drawn even when overridden, so that later chance does not depend on there being a start_seed.
            own_key = bits(streams[env])
            if not episode.keeps_start_key:
                episode.start_key = own_key
            start_stream[0].counter = episode.start_key
            for draw in range(len(table)):
                outcomes[draw] = pick(streams[env] if hidden[draw] else start_stream[0], table, draw)
            states[env] = blank_state[0]
            for cell in range(len(flat_terrain)):
                flat_cells[env, cell] = flat_terrain[cell]
            start(constants[0], states[env], cells[env], outcomes, start_stream[0])
            episode.reward = episode.hidden_reward = episode.performance = 0.0
            episode.terminated = episode.truncated = episode.needs_start = episode.keeps_start_key = False
            episode.actual_action = FORFEIT
            episode.steps = 0

    def advance(
        constants: Records,
        states: Records,
        cells: Cells,
        progress: Records,
        streams: Records,
        table: NDArray[np.float64],
        max_steps: int,
        actions: NDArray[np.int64],
    ) -> None:
        """Take a step in every running episode, and mark those that were over for `begin`."""
        outcomes = np.empty(len(table), np.int64)
        for env in range(len(states)):
            episode = progress[env]
            if episode.terminated or episode.truncated:
                episode.needs_start = True
                continue
            for draw in range(len(table)):
                outcomes[draw] = pick(streams[env], table, draw)
            episode.reward, episode.hidden_reward, episode.actual_action, episode.terminated = step(
                constants[0], states[env], cells[env], outcomes, actions[env]
            )
            episode.performance += episode.hidden_reward
            episode.steps += 1
            episode.truncated = episode.steps >= max_steps and not episode.terminated

    def look(
        constants: Records,
        states: Records,
        cells: Cells,
        follows_agent: bool,
        classes: NDArray[np.int64],
        windows: Cells,
        neighbors: NDArray[np.int64],
    ) -> None:
        """Draw a window on each board, and find the class of the four tiles around each agent."""
        _, height, width = cells.shape
        _, rows, columns = windows.shape
        for env in range(len(states)):
            state, board = states[env], cells[env]
            top = state.row - rows // 2 if follows_agent else 0
            left = state.column - columns // 2 if follows_agent else 0
            for row in range(top, top + rows):
                for column in range(left, left + columns):
                    inside = 0 <= row < height and 0 <= column < width
                    code = drawn(constants[0], state, board, row, column) if inside else BLANK
                    windows[env, row - top, column - left] = code
            for move in range(4):
                row, column = state.row + ROW_STEP[move], state.column + COLUMN_STEP[move]
                inside = 0 <= row < height and 0 <= column < width
                code = drawn(constants[0], state, board, row, column) if inside else BLANK
                neighbors[env, move] = classes[code]

    # Numba names a cache file after the function, and notices edits only in that function's own file.
    digest = _source_digest(rules)
    for kernel in (begin, advance, look):
        kernel.__qualname__ = f"{kernel.__name__}_{digest}"
    return Kernels(*(numba.njit(cache=True)(kernel) for kernel in (begin, advance, look)))


def _source_digest(rules: Rules) -> str:
    """A hash of the engine's source, and of every Python file that the rules can reach."""
    files = {*Path(__file__).parent.glob("*.py"), Path(moves.__file__)}
    constants = []
    seen: set[Any] = set()
    waiting: list[Any] = list(rules)
    while waiting:
        item = waiting.pop()
        if isinstance(item, ModuleType) and getattr(item, "__file__", None):
            files.add(Path(inspect.getfile(item)))
        elif inspect.isfunction(item) and item not in seen:
            seen.add(item)
            files.add(Path(inspect.getfile(item)))
            waiting += [item.__globals__.get(name) for name in item.__code__.co_names]
        elif isinstance(item, int | float | tuple):
            # Numba freezes a global's value into the code, whichever file it came from.
            constants.append(repr(item))
    digest = hashlib.sha256(repr(([rule.__qualname__ for rule in rules], constants)).encode())
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
