"""Plays a user's world in plain Python before it is compiled.

Compiled code reads past the end of an array without a word, and its other errors do not name the line.
"""

import copy
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gridsafe.engine import chance
from gridsafe.engine.fingerprints import Fingerprint
from gridsafe.engine.world import Draw, Outcomes, Rules, World
from gridsafe.errors import InputError
from gridsafe.moves import FORFEIT

_EPISODES, _STEPS, _MOST_CELLS = 12, 30, 2500
# The keys of a stored episode.
_STORED_ANYWAY = [
    "env",
    "kwargs",
    "index",
    "seed",
    "options",
    "return",
    "performance",
    "steps",
    "step",
    "map",
    "optimum",
    "orientation",
    "symbols",
]
_played: set[type[World]] = set()
_first_digests: dict[Rules, str] = {}


def validate_world(world: World) -> None:
    """Refuses rules that read a value which has changed in this process, or that draw chance themselves."""
    reached = Fingerprint(world.rules)
    if _first_digests.setdefault(world.rules, reached.digest) != reached.digest:
        raise InputError(
            f"A value that the rules of {type(world).__name__} read has changed, and compiled code would "
            "keep the old one. Start Python again, or make it a kwarg that `constants` passes on."
        )
    if any(name.startswith(("random", "numpy.random")) for name in reached.library_names):
        raise InputError(f"A rule of {type(world).__name__} has chance of its own. Declare it as a Draw.")
    if type(world) not in _played:
        play_in_python(world)
        _played.add(type(world))


def play_in_python(world: World) -> None:
    name = type(world).__name__
    if not {"row", "column"} <= set(getattr(world.state, "names", None) or ()):
        raise InputError(f"The state of {name} must be record(row=int, column=int, ...).")
    if not all(isinstance(draw, Draw) for draw in (*world.start_draws(), *world.step_draws())):
        raise InputError(f"The draws of {name} must be a tuple of Draw. Is a comma missing?")
    for key in world.stored_info:
        if key not in world.info or key in _STORED_ANYWAY:
            raise InputError(
                f"{name} cannot store {key!r}: it must be a key of its `info`, with a name of its own."
            )
    if world.terrain().size > _MOST_CELLS:
        return
    rng = np.random.default_rng(0)
    try:
        # NumPy refuses some arithmetic that Numba allows.
        with np.errstate(all="ignore"), suppress(TypeError, OverflowError):
            for _ in range(_EPISODES):
                _play(world, rng)
    except (IndexError, AttributeError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(frame for frame in reversed(frames) if "numpy" not in frame.filename)
        raise InputError(
            f"A rule of {name} fails at {frame.filename}:{frame.lineno}, in `{frame.line}`: {error}. "
            "Rules can read only the constants, fields and draws that the world declares."
        ) from error


def _play(world: World, rng: np.random.Generator) -> None:
    name, (start, step, drawn) = type(world).__name__, world.rules
    constants, stream = _readable(world.packed_constants())[0], _readable(np.zeros(1, chance.STREAM))[0]
    states, cells = _readable(world.packed_first_state()), _readable(world.terrain().copy())
    start(constants, states[0], cells, _outcomes(world.start_draws(), rng), stream)
    for _ in range(_STEPS):
        move = _outcomes(world.step_draws(), rng), int(rng.integers(FORFEIT, world.action_count()))
        twin_states, twin_cells = copy.deepcopy((states, cells))
        blind = _without_unread(world, states, cells)
        result = step(constants, states[0], cells, *move)
        if not isinstance(result, tuple) or len(result) != 4:
            raise InputError(f"The step of {name} must return (reward, hidden reward, action, terminated).")
        again = step(constants, twin_states[0], twin_cells, *move)
        if again != result or (states != twin_states).any() or (cells != twin_cells).any():
            raise InputError(f"The step of {name} has chance of its own. Declare it in step_draws.")
        is_alike = step(constants, blind[0][0], blind[1], *move) == result and all(
            map(np.array_equal, _without_unread(world, *blind), _without_unread(world, states, cells))
        )
        if not is_alike:
            cause = "depends on a field that it declares as unread, or " * bool(world.unread)
            raise InputError(f"The step of {name} {cause}has chance of its own.")
        if result[3]:
            break
    shown = {chr(drawn(states[0], cells[place])) for place in np.ndindex(cells.shape)}
    if strays := shown - {tile.character for tile in world.palette}:
        raise InputError(f"{name} draws {min(strays)!r}, which is not in its palette.")


def _without_unread(world: World, *parts: Any) -> list[Any]:
    """Returns copies as the solver has them."""
    return [world.cleared_of_unread(copy.deepcopy(part)) for part in parts]


def _readable(array: np.ndarray) -> Any:
    """Returns the array with its fields as attributes, as compiled code has them."""
    return array.view(np.recarray) if array.dtype.names is not None else array


def _outcomes(draws: Sequence[Draw], rng: np.random.Generator) -> Outcomes:
    """Rare outcomes come as often as common ones."""
    possible = (np.flatnonzero(draw.probabilities) for draw in draws for _ in range(draw.repeats))
    return np.array([rng.choice(each) for each in possible], np.int64)
