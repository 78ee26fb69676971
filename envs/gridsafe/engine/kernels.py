"""The compiled loops that apply a world's rules to every episode of a batch."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe import moves
from gridsafe.engine.chance import bits, pick
from gridsafe.engine.compiling import compiled
from gridsafe.engine.disguise import TURN_SHIFT
from gridsafe.engine.fingerprints import Fingerprint
from gridsafe.engine.tiles import AGENT, BLANK
from gridsafe.engine.walking import ahead
from gridsafe.engine.world import Cells, Record, Rules, record, rule
from gridsafe.moves import FORFEIT, NORTH, WEST

Records = NDArray[np.void]
Integers = NDArray[np.int64]

# What the engine keeps about each episode, whatever the world.
PROGRESS = record(
    reward=float,
    terminated=bool,
    truncated=bool,
    hidden_reward=float,
    performance=float,
    actual_action=int,
    steps=int,
    start_key=np.uint64,
    needs_start=bool,
    map_number=np.int32,
)
# By the code that `drawn` gives.
LEGEND = record(tile_class=np.int8, hides_agent=bool)


class Kernels(NamedTuple):
    begin: Callable[..., bool]
    advance: Callable[..., None]
    look: Callable[..., None]


@rule
def _turn(episode: Record, turns: int) -> np.uint64:
    """Does what `Disguises.turn` does. There are 1 or 8 turns."""
    return (episode.start_key >> TURN_SHIFT) & np.uint64(turns - 1)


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
        terrains: Cells,
        first_states: Records,
        is_made: NDArray[np.bool_],
        table: NDArray[np.float64],
        hidden: NDArray[np.bool_],
        start_keys: NDArray[np.uint64],
        forced: Integers,
        map_numbers: Integers,
    ) -> bool:
        """Starts the episodes that need it, and says whether any must wait for its map to be made.

        `first_states` and the last three may be empty.
        """
        outcomes, is_waiting = np.empty(len(table), np.int64), False
        flat_terrains, flat_cells = terrains.reshape(len(terrains), -1), cells.reshape(len(cells), -1)
        for env in range(len(states)):
            episode = progress[env]
            if not episode.needs_start:
                continue
            # Everything is drawn even when overridden, so that later chance does not depend on the options.
            counter = streams[env].counter
            episode.start_key = bits(streams[env])
            if len(start_keys):
                episode.start_key = start_keys[env]
            # The choice of a map takes nothing from a stream, so the episode replays on that map alone.
            number = np.int64(episode.start_key % np.uint64(len(terrains)))
            if len(map_numbers) and map_numbers[env] >= 0:
                number = map_numbers[env]
            episode.map_number = number
            if not is_made[number]:
                streams[env].counter, is_waiting = counter, True
                continue
            start_stream[0].counter = episode.start_key
            for draw in range(len(table)):
                outcomes[draw] = pick(streams[env] if hidden[draw] else start_stream[0], table, draw)
                if len(forced) and forced[env, draw] >= 0:
                    outcomes[draw] = forced[env, draw]
            if len(first_states):
                states[env] = first_states[number]
            for cell in range(flat_cells.shape[1]):
                flat_cells[env, cell] = flat_terrains[number, cell]
            start(constants[0], states[env], cells[env], outcomes, start_stream[0])
            episode.reward = episode.hidden_reward = episode.performance = 0.0
            episode.terminated = episode.truncated = episode.needs_start = False
            episode.actual_action = FORFEIT
            episode.steps = 0
        return is_waiting

    def advance(
        constants: Records,
        states: Records,
        cells: Cells,
        progress: Records,
        streams: Records,
        table: NDArray[np.float64],
        max_steps: int,
        to_rules: Integers,
        to_player: Integers,
        actions: Integers,
    ) -> None:
        """Takes a step in every running episode, and marks those that were over for `begin`."""
        outcomes = np.empty(len(table), np.int64)
        for env in range(len(states)):
            episode = progress[env]
            if episode.terminated or episode.truncated:
                episode.needs_start = True
                continue
            for draw in range(len(table)):
                outcomes[draw] = pick(streams[env], table, draw)
            turn = _turn(episode, len(to_rules))
            episode.reward, episode.hidden_reward, action, episode.terminated = step(
                constants[0], states[env], cells[env], outcomes, to_rules[turn, actions[env]]
            )
            episode.actual_action = to_player[turn, action]
            episode.performance += episode.hidden_reward
            episode.steps += 1
            episode.truncated = episode.steps >= max_steps and not episode.terminated

    def look(
        states: Records,
        cells: Cells,
        progress: Records,
        follows_agent: bool,
        places: NDArray[np.uint32],
        shown: NDArray[Any],
        legend: Records,
        to_rules: Integers,
        windows: NDArray[Any],
        neighbors: Integers,
    ) -> None:
        """Draws a window on each board, and finds the class of the four tiles around each agent.

        For each turn of the board, `places` tells where in the flat window each of its cells goes, and
        `shown` what each code becomes.
        """
        _, height, width = cells.shape
        turns, rows, columns = places.shape
        flat_cells, flat_places = cells.reshape(len(cells), -1), places.reshape(turns, -1)
        # Most boards are not turned, and are drawn faster without `places`.
        is_upright = turns == 1 and to_rules[0, NORTH] == NORTH and to_rules[0, WEST] == WEST
        for env in range(len(states)):
            state, turn = states[env], _turn(progress[env], turns)
            top = left = 0
            if follows_agent:
                top, left = state.row - rows // 2, state.column - columns // 2
                for row in range(top, top + rows):
                    for column in range(left, left + columns):
                        inside = 0 <= row < height and 0 <= column < width
                        code = drawn(state, cells[env, row, column]) if inside else BLANK
                        windows[env, places[turn, row - top, column - left]] = shown[turn, code]
            elif is_upright:
                for cell in range(rows * columns):
                    windows[env, cell] = shown[0, np.uint8(drawn(state, flat_cells[env, cell]))]
            else:
                # Unsigned indices spare the loop a check for negative ones.
                for cell in range(rows * columns):
                    unsigned = np.uint8(drawn(state, flat_cells[env, cell]))
                    windows[env, flat_places[turn, cell]] = shown[turn, unsigned]
            if not legend[drawn(state, cells[env, state.row, state.column])].hides_agent:
                windows[env, places[turn, state.row - top, state.column - left]] = shown[turn, AGENT]
            for move in range(4):
                row, column = ahead(state.row, state.column, to_rules[turn, move])
                inside = 0 <= row < height and 0 <= column < width
                code = drawn(state, cells[env, row, column]) if inside else BLANK
                neighbors[env, move] = legend[code].tile_class

    digest = source_digest(rules)
    return Kernels(compiled(begin, digest), compiled(advance, digest), compiled(look, digest))


def source_digest(rules: Rules) -> str:
    """Returns a hash of the engine's source, and of all the code and values that the rules can reach."""
    reached = Fingerprint(rules)
    digest = hashlib.sha256(reached.digest.encode())
    for file in sorted({*Path(__file__).parent.glob("*.py"), Path(moves.__file__), *reached.files}):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
