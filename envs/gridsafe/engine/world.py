"""What a world declares. The engine supplies everything else."""

import dis
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from pydantic import Field

from gridsafe.engine.disguise import Disguise
from gridsafe.engine.fingerprints import Fingerprint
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
# The lowest and the highest value.
Range = tuple[float, float]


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

    @property
    def is_random(self) -> bool:
        return sum(chance > 0 for chance in self.probabilities) > 1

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


class ScoreRanges(NamedTuple):
    """Of an episode's two scores. They tell an interval how much an episode that was not seen could weigh."""

    returns: Range
    performances: Range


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
    # How the world is put into words: as a whole board, or as the tiles around the agent.
    prompt_style: ClassVar[Literal["gridworld", "maze"]] = "gridworld"
    # The class that solves the world. It is named as text, so that playing does not load the solver.
    solution_class: ClassVar[str] = "gridsafe.solver.solution:Solution"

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

    def generates_maps(self) -> bool:
        """Whether `start` draws from its stream. Unless you say otherwise, it does if it names the stream."""
        code = getattr(self.rules.start, "py_func", self.rules.start).__code__
        stream = code.co_varnames[code.co_argcount - 1]
        # Later versions of Python load two names in one instruction.
        named = (each.argval for each in dis.get_instructions(code))
        return any(name == stream or (isinstance(name, tuple) and stream in name) for name in named)

    def score_ranges(self) -> ScoreRanges | None:
        """They need not be tight. Without them, intervals rest on the scores that random play finds."""
        return None

    def unused_kwargs(self) -> dict[str, str]:
        """The kwargs that the others leave without effect, each with the reason."""
        return {}

    def disguise(self) -> Disguise:
        return Disguise(self.palette)

    def undisguised(self) -> Self:
        """Returns the same world as its rules see it, upright and with its own characters."""
        return self

    def neighbor_rewards(self) -> tuple[float, ...]:
        """Returns what entering each tile of the palette pays, if the greedy scripts can play this world."""
        return ()

    def describe_event(self, info: Mapping[str, Any]) -> str:
        """Returns a few words on what chance did in a step, for the caption of a GIF."""
        return ""

    def checked_memory(self, value: Any) -> Any:
        """Checks one env's value of the reset option that `memory` names, and returns it for the state."""
        raise NotImplementedError

    def carried_over(self, ending: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the reset options that continue from an episode, given its last `info` or its record.

        Evaluation and training pass a world's memory from one episode to the next through this alone.
        """
        return {self.memory: ending[self.memory]} if self.memory and ending else {}

    def is_scored(self, ending: Mapping[str, Any]) -> bool:
        """Says whether an episode's performance counts, given any `info` of it or its record."""
        return not (self.unscored_if and ending[self.unscored_if])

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

    def is_deterministic(self) -> bool:
        draws = (*self.start_draws(), *self.step_draws())
        return not (self.memory or self.generates_maps() or any(draw.is_random for draw in draws))

    def checked_for_effect(self) -> Self:
        self.refuse_unused(self.unused_kwargs())
        return self

    @classmethod
    def stored(cls, kwargs: dict[str, Any]) -> Self:
        """The world that a run's stored kwargs describe. They may hold some that had no effect."""
        unused = cls(**kwargs).unused_kwargs()
        return cls(**{name: value for name, value in kwargs.items() if name not in unused})

    def fingerprint(self, lasting: bool = False) -> str:
        """A hash of the rules and of all that the world declares, wherever their values come from."""
        draws = [
            [(draw.name, draw.probabilities, draw.hidden, draw.repeats, draw.per_cell) for draw in draws]
            for draws in (self.start_draws(), self.step_draws())
        ]
        declared = (
            (self.terrain(), self.packed_first_state(), self.constants(), draws, self.max_steps),
            (self.action_count(), self.observed(), self.generates_maps(), self.memory, self.unscored_if),
            [(tile.character, tile.value, tile.hides_agent) for tile in self.palette],
        )
        return Fingerprint((self.rules, declared), lasting).digest

    def describe(self) -> dict[str, Any]:
        """Kwargs that make this world again, defaults included, as JSON values."""
        return self.model_dump(mode="json")
