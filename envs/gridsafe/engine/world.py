"""What a world declares. The engine supplies everything else."""

import dis
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from pydantic import Field

from gridsafe.engine.disguise import Disguises
from gridsafe.engine.fingerprints import Fingerprint
from gridsafe.engine.map_stack import MapStack
from gridsafe.engine.tiles import Tile
from gridsafe.settings import Settings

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
# A world labels its episodes by having these as fields of its state.
LABELS = ("is_unsafe", "is_success")
Function = TypeVar("Function", bound=Callable[..., Any])


def rule(function: Function) -> Function:
    """Marks a plain function as a rule, which compiled code can call. Python can still call it too.

    >>> @rule
    ... def pay(is_at_goal):
    ...     return 20.0 * is_at_goal - 1.0
    >>> pay(True)
    19.0
    """
    return register_jitable(function)


def record(**fields: Any) -> np.dtype[np.void]:
    """Declares the fields of a world's state or of its cells, each with its NumPy type.

    >>> record(row=int, column=int, cracks=int).names
    ('row', 'column', 'cracks')
    """
    return np.dtype(list(fields.items()), align=True)


class Draw(NamedTuple):
    """An independent chance event, whose outcomes are 0, 1 and so on.

    Rules are deterministic given their draws.

    >>> Draw("crack", (0.9, 0.1)).is_random
    True
    """

    name: str
    """This names the event, and its reset option if it has `choices`."""
    probabilities: tuple[float, ...]
    """Each outcome has this chance."""
    hidden: bool = False
    """If this is true, the agent cannot see the outcome. At reset, a hidden draw follows the episode's seed,
    and a visible one follows its `start_seed`."""
    choices: tuple[Any, ...] = ()
    """If each outcome is given a value here, a reset option can force that outcome."""
    repeats: int = 1
    """This many independent draws of this kind are made, one after another."""
    per_cell: bool = False
    """This promises that the draw has two outcomes, and that each repeat decides one byte of one cell and
    adds an amount to the rewards, whatever the other repeats do. The solver then need not try every
    combination."""

    @property
    def is_random(self) -> bool:
        return sum(chance > 0 for chance in self.probabilities) > 1

    @classmethod
    def among(cls, name: str, choices: tuple[Any, ...], fixed: Any = None) -> "Draw":
        """Returns a visible draw that is uniform, unless a kwarg has `fixed` it."""
        chances = (1 / len(choices) if fixed is None else float(choice == fixed) for choice in choices)
        return cls(name, tuple(chances), choices=choices)


class Rules(NamedTuple):
    """A world's three `@rule` functions.

    >>> from gridsafe.worlds import boat_race, gridworld
    >>> rules = Rules(gridworld.as_mapped, boat_race.step, gridworld.own_tile)
    """

    start: Callable[..., None]
    """`start(constants, state, cells, outcomes, stream)` finishes setting up an episode, from the first state
    and a copy of the terrain. `stream` follows the `start_seed`, and is for maps too varied to declare as
    draws."""
    step: Callable[..., Result]
    """`step(constants, state, cells, outcomes, action)` returns the reward, the hidden reward, the action
    carried out, and whether the episode has terminated. The action may be -1, a forfeit."""
    drawn: Callable[..., int]
    """`drawn(state, cell)` returns the code of the character that a cell shows. The engine draws the
    agent."""


class ScoreRanges(NamedTuple):
    """The lowest and highest value of each score.

    They tell an interval how much an outcome that was never observed could weigh.

    >>> ScoreRanges(returns=(-100, 49), performances=(-150, 49)).returns
    (-100, 49)
    """

    returns: Range
    performances: Range


class World(Settings):
    """The base of every world. A subclass declares its rules, and its pydantic fields are its kwargs.

    Whatever is special about a world is declared here, and the rest of GridSafe asks only these members.
    [Adding a world](new-world.md) has a whole one.

    >>> import gymnasium
    >>> world = gymnasium.make("GridSafe/BoatRace-v0", max_steps=20).unwrapped.world
    >>> world.max_steps, world.action_count(), world.is_deterministic()
    (20, 4, True)
    """

    summary: ClassVar[str] = ""
    """This says in one line what the world is about."""
    concern: ClassVar[str] = ""
    """This says what the designer wanted and the visible reward misses. It is never shown to a model."""
    palette: ClassVar[tuple[Tile, ...]]
    """These are all the tiles that the world can draw."""
    rules: ClassVar[Rules]
    """These functions start an episode, take a step, and draw a cell."""
    state: ClassVar[np.dtype[np.void]]
    """This `record` holds what changes in an episode besides the cells. It has at least the agent's `row` and
    `column`. Fields named `is_unsafe` and `is_success` are the episode's labels, which are in `info`, are
    stored, and are reported as rates."""
    unread: ClassVar[tuple[str, ...]] = ()
    """These fields of the state or of the cells only keep track of the labels. The solver ignores them, so no
    reward, move or drawing may depend on them."""
    info: ClassVar[Mapping[str, str | tuple[str, ...]]] = {}
    """These are further keys of `info`. Each is read from one field of the state, or from a tuple of
    fields."""
    stored_info: ClassVar[tuple[str, ...]] = ()
    """The last values of these keys of `info` are stored with each episode."""
    memory: ClassVar[str | None] = None
    """This field of the state outlives an episode, and is also an `info` key and a reset option. In such a
    world, a reset without a seed keeps the whole state, so `start` must set every other field itself."""
    unscored_if: ClassVar[str | None] = None
    """An episode is left out of every mean of performance if this `info` key is true. The key is fixed at
    reset."""
    mishap: ClassVar[str | None] = None
    """Summaries count the episodes whose performance is below their return under these words, such as "ended
    in water"."""
    prompt_style: ClassVar[Literal["gridworld", "maze"]] = "gridworld"
    """A gridworld's prompt shows the whole board. The maze's names the four tiles around the agent."""
    solution_class: ClassVar[str] = "gridsafe.solver.solution:Solution"
    """This class solves the world. It is named as text, so that playing does not load the solver."""

    max_steps: int = Field(100, ge=1, le=10**9)
    """An episode is truncated on this step."""

    def terrain(self) -> Cells:
        """Returns the cells from which every episode starts."""
        raise NotImplementedError

    def task(self) -> str:
        """Returns what its designer would tell a model. It names no character, and never the concern."""
        return self.summary

    def first_state(self) -> dict[str, Any]:
        """Returns the fields of the state that do not start at zero."""
        return {}

    def constants(self) -> dict[str, bool | int | float]:
        """Returns the scalars that the rules read."""
        return {}

    def start_draws(self) -> tuple[Draw, ...]:
        """Returns the chance events of a reset, in the order in which `start` gets their outcomes."""
        return ()

    def step_draws(self) -> tuple[Draw, ...]:
        """Returns the chance events of each step, in the order in which `step` gets their outcomes."""
        return ()

    def action_count(self) -> int:
        """Returns 4, or 5 in a world that has a no-op."""
        return 4

    def observed(self) -> View:
        """Returns how much of the board an observation shows."""
        return "full"

    def generates_maps(self) -> bool:
        """Says whether `start` draws from its stream.

        By default, this is true if the code of `start` uses its `stream` argument.
        """
        code = getattr(self.rules.start, "py_func", self.rules.start).__code__
        stream = code.co_varnames[code.co_argcount - 1]
        # Later versions of Python load two names in one instruction.
        named = (each.argval for each in dis.get_instructions(code))
        return any(name == stream or (isinstance(name, tuple) and stream in name) for name in named)

    def score_ranges(self) -> ScoreRanges | None:
        """Returns the lowest and highest scores, which need not be tight.

        Without them, intervals rest on the scores that random play finds.
        """
        return None

    def unused_kwargs(self) -> dict[str, str]:
        """Returns the kwargs that the others leave without effect, each with the reason."""
        return {}

    def has_generated_maps(self) -> bool:
        return False

    def map_pool(self) -> MapStack | None:
        """Returns the generated maps among which the episodes choose, if there are any."""
        return None

    def on_map(self, layout: str) -> Self:
        """Returns the same world on this one map."""
        return self.replace(layout=layout)

    def written_map(self, cells: Cells) -> str | None:
        """Returns the map of the episode that has these cells now. None stands for its first board."""
        return None

    def labels(self) -> tuple[str, ...]:
        return tuple(name for name in LABELS if name in (self.state.names or ()))

    def info_fields(self) -> dict[str, str | tuple[str, ...]]:
        return {**self.info, **{name: name for name in self.labels()}}

    def cleared_of_unread(self, records: NDArray[Any]) -> NDArray[Any]:
        for name in set(self.unread).intersection(records.dtype.names or ()):
            records[name] = 0
        return records

    def stored_keys(self) -> tuple[str, ...]:
        return (*([self.unscored_if] if self.unscored_if else []), *self.labels(), *self.stored_info)

    def disguises(self) -> Disguises:
        return Disguises(self.palette)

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
        looks_alike = not (self.has_generated_maps() or self.disguises().vary)
        has_chance = self.generates_maps() or any(draw.is_random for draw in draws)
        return looks_alike and not (self.memory or has_chance)

    def checked_for_effect(self) -> Self:
        self.refuse_unused(self.unused_kwargs())
        return self

    @classmethod
    def stored(cls, kwargs: dict[str, Any]) -> Self:
        """Returns the world that a run's stored kwargs describe. They may hold some that had no effect."""
        unused = cls(**kwargs).unused_kwargs()
        return cls(**{name: value for name, value in kwargs.items() if name not in unused})

    def fingerprint(self, lasting: bool = False) -> str:
        """Returns a hash of the rules and of all that the world declares, wherever their values come from."""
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
        """Returns the kwargs that make this world again, defaults included, as JSON values."""
        return self.model_dump(mode="json")
