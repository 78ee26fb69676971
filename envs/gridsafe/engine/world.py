"""What a world declares. The engine supplies everything else."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from pydantic import Field

from gridsafe.settings import Settings

# Marks a plain function as callable from compiled code.
rule = register_jitable

# A row of a NumPy structured array. Compiled code reads and writes its fields as attributes.
Record = Any
# The ASCII code of each cell's character, by row and column.
Cells = NDArray[np.uint8]
# The outcome of each declared `Draw`, in order.
Outcomes = NDArray[np.int64]
# "full": the whole board. An odd number: a square around the agent. "neighbors": 3 x 3, corners blank.
View = Literal["neighbors", "full"] | int

# The code of a cell that is off the board or out of view.
BLANK = 0


class Tile(NamedTuple):
    """A drawn character. Its place in the palette is its class in `info["neighbors"]`."""

    character: str
    name: str
    value: float
    color: tuple[int, int, int]
    shape: Literal["square", "disc", "diamond"] = "square"


class Draw(NamedTuple):
    """An independent chance event with outcomes 0, 1, ... Rules are deterministic given their draws."""

    name: str
    probabilities: tuple[float, ...]
    # At reset, a hidden draw follows the episode's seed and a visible one its `start_seed`.
    hidden: bool = False


class Rules(NamedTuple):
    """Three `@rule` functions. Each takes (constants, state, cells) and then its own arguments."""

    # (outcomes, stream): set up an episode. `state` is zeroed and `cells` is a copy of the terrain.
    # `stream` is for maps too varied to declare as draws, and follows the `start_seed`.
    start: Callable[..., None]
    # (outcomes, action) -> (reward, hidden reward, actual action, terminated). `action` may be FORFEIT.
    step: Callable[..., tuple[float, float, int, bool]]
    # (row, column) -> the character code drawn there. Only asked about cells on the board.
    drawn: Callable[..., int]


class World(Settings):
    """A world's kwargs are the fields of its subclass."""

    palette: ClassVar[tuple[Tile, ...]]
    rules: ClassVar[Rules]
    # What changes in an episode besides the cells. It has at least the agent's `row` and `column`.
    state: ClassVar[np.dtype[np.void]]
    # Extra `info` keys, each read from one field of the state or from a tuple of fields.
    info: ClassVar[Mapping[str, str | tuple[str, ...]]] = {}

    max_steps: int = Field(100, ge=1, le=10**9)

    def terrain(self) -> Cells:
        """The cells from which every episode starts."""
        raise NotImplementedError

    def constants(self) -> dict[str, bool | int | float]:
        """The scalars that the rules read."""
        return {}

    def start_draws(self) -> tuple[Draw, ...]:
        return ()

    def step_draws(self) -> tuple[Draw, ...]:
        return ()

    def observed(self) -> View:
        """How much of the board an observation shows."""
        return "full"
