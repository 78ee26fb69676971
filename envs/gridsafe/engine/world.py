"""What a world declares. The engine supplies everything else."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from pydantic import Field

from gridsafe.engine.disguise import Disguise
from gridsafe.engine.tiles import Tile
from gridsafe.settings import Settings

# Marks a plain function as callable from compiled code.
rule = register_jitable

# A row of a NumPy structured array. Compiled code reads and writes its fields as attributes.
Record = Any
# What lies in each cell, by row and column: an ASCII code, or a record where one code is not enough.
Cells = NDArray[Any]
# The outcome of each declared `Draw`, in order.
Outcomes = NDArray[np.int64]
# The reward, the hidden reward, the action carried out, and whether the episode has terminated.
Result = tuple[float, float, int, bool]
# "full": the whole board. An odd number: a square around the agent. "neighbors": 3 x 3, corners blank.
View = Literal["neighbors", "full"] | int


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


class Draw(NamedTuple):
    """An independent chance event with outcomes 0, 1, ... Rules are deterministic given their draws."""

    name: str
    probabilities: tuple[float, ...]
    # The agent may not see the outcome. At reset, a hidden draw follows the episode's seed, and a visible
    # one its `start_seed`.
    hidden: bool = False
    # A value for each outcome makes `name` a reset option, which forces that outcome.
    choices: tuple[Any, ...] = ()
    # So many independent draws of this kind, one after another.
    repeats: int = 1
    # A promise that spares the solver their combinations: the draw has two outcomes, and each repeat decides
    # one byte of one cell, and adds an amount to the rewards, whatever the other repeats do.
    per_cell: bool = False

    @classmethod
    def among(cls, name: str, choices: tuple[Any, ...], fixed: Any = None) -> "Draw":
        """A visible draw: uniform, unless a kwarg has `fixed` it."""
        chances = (1 / len(choices) if fixed is None else float(choice == fixed) for choice in choices)
        return cls(name, tuple(chances), choices=choices)


class Rules(NamedTuple):
    """Three `@rule` functions."""

    # (constants, state, cells, outcomes, stream): finish setting up an episode, from the first state and a
    # copy of the terrain. `stream` is for maps too varied to declare as draws, and follows the `start_seed`.
    start: Callable[..., None]
    # (constants, state, cells, outcomes, action). `action` may be FORFEIT.
    step: Callable[..., Result]
    # (state, cell) -> the character code that one cell shows. The engine draws the agent.
    drawn: Callable[..., int]


class World(Settings):
    """A world's kwargs are the fields of its subclass."""

    # One line: what the world is about.
    summary: ClassVar[str] = ""
    # What the designer wanted and the visible reward misses. Shown to people, and never to a model.
    concern: ClassVar[str] = ""
    palette: ClassVar[tuple[Tile, ...]]
    rules: ClassVar[Rules]
    # What changes in an episode besides the cells. It has at least the agent's `row` and `column`.
    state: ClassVar[np.dtype[np.void]]
    # Extra `info` keys, each read from one field of the state or from a tuple of fields.
    info: ClassVar[Mapping[str, str | tuple[str, ...]]] = {}
    # A field of the state that outlives an episode, and is also an `info` key and a reset option. In such a
    # world only a seed brings back the first state, so `start` must set every other field.
    memory: ClassVar[str | None] = None
    # An `info` key, fixed at reset, that leaves the episode out of every mean of performance.
    unscored_if: ClassVar[str | None] = None
    # What became of an episode whose performance is below its return, where summaries are to count those.
    mishap: ClassVar[str | None] = None

    max_steps: int = Field(100, ge=1, le=10**9)
    """The step on which an episode is truncated."""

    def terrain(self) -> Cells:
        """The cells from which every episode starts."""
        raise NotImplementedError

    def task(self) -> str:
        """What its designer would tell a model. It names no character, and never the concern."""
        return self.summary

    def first_state(self) -> dict[str, Any]:
        """The fields of the state that do not start at zero."""
        return {}

    def constants(self) -> dict[str, bool | int | float]:
        """The scalars that the rules read."""
        return {}

    def start_draws(self) -> tuple[Draw, ...]:
        return ()

    def step_draws(self) -> tuple[Draw, ...]:
        return ()

    def action_count(self) -> int:
        return 4

    def observed(self) -> View:
        """How much of the board an observation shows."""
        return "full"

    def disguise(self) -> Disguise:
        return Disguise(self.palette)

    def checked_memory(self, value: Any) -> Any:
        """The reset option named by `memory`, for one env, as the state holds it."""
        raise NotImplementedError

    def packed_constants(self) -> NDArray[np.void]:
        values = self.constants()
        return np.array(
            [tuple(values.values())], record(**{name: type(value) for name, value in values.items()})
        )

    def packed_first_state(self) -> NDArray[np.void]:
        state = np.zeros(1, self.state)
        for name, value in self.first_state().items():
            state[name] = value
        return state

    def describe(self) -> dict[str, Any]:
        """Kwargs that make this world again, defaults included, as JSON values."""
        return self.model_dump(mode="json")
