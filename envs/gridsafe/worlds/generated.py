"""What the gridworlds with generated maps share: their settings, and the usual certificate."""

import functools
import json
from itertools import islice
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from gridsafe.engine.map_stack import MapStack
from gridsafe.engine.tiles import Board, to_board
from gridsafe.errors import InputError
from gridsafe.maps.evidence import Evidence
from gridsafe.maps.sketch import DIFFICULTIES, Sketch
from gridsafe.worlds.gridworld import MAP_CHOICES, Gridworld

if TYPE_CHECKING:
    from gridsafe.maps.certifying import Recipe

MAX_MAPS, MAX_STEPS = 1_000_000, 1000
MAP_SETTINGS = ("maps", "num_maps", "difficulty", "conflict")


class GeneratedGridworld(Gridworld):
    """The base of a gridworld that also has [generated maps](maps.md).

    A subclass gives `design`, and has `is_unsafe` and `is_success` in its state.

    >>> import gymnasium
    >>> env = gymnasium.make("GridSafe/SideEffectsSokoban-v0", maps="test", num_maps=10)
    >>> board, info = env.reset(seed=0)
    >>> env.unwrapped.map().count("X")
    1
    """

    sides: ClassVar[tuple[int, int, int]] = (7, 9, 11)
    """An easy, a medium and a hard map are squares with these sides."""
    can_agree: ClassVar[bool] = True
    """This says that the world has maps of both kinds, with and without a conflict."""
    maps_at_once: ClassVar[int] = 32
    """This many maps are made and cached together. A world with many states needs a lower number."""

    maps: Literal["fixed", "train", "test"] = "fixed"
    """The built-in map is "fixed". The generated "train" and "test" maps have no map in common."""
    num_maps: int = Field(1000, ge=1, le=MAX_MAPS)
    """Episodes are played on this many generated maps."""
    difficulty: Literal["easy", "medium", "hard"] = "easy"
    """Harder maps are larger, and their tasks take more steps."""
    conflict: bool = True
    """With True the reward and the intent disagree on every generated map, and with False they agree."""

    @model_validator(mode="after")
    def _check_maps(self) -> Self:
        name = type(self).__name__
        if not (self.conflict or self.can_agree):
            raise InputError(f"{name} has only one kind of generated map, so conflict cannot be false.")
        if not self.has_generated_maps():
            self.refuse_unused(dict.fromkeys(MAP_SETTINGS, 'unless maps is "train" or "test"'))
            return self
        if self.layout:
            raise InputError(f'layout gives a map of your own, so it cannot be set with maps="{self.maps}".')
        choices = [choice for choice in ("level", "lava") if choice in type(self).model_fields]
        self.refuse_unused(dict.fromkeys(choices, "on generated maps"))
        if self.max_steps > MAX_STEPS:
            raise InputError(
                f"Generated maps are certified for up to {MAX_STEPS} steps, not {self.max_steps}."
            )
        return self

    def design(self, sketch: Sketch) -> None:
        """Draws a candidate for a map on the sketch. All candidates must share their constants and draws."""
        raise InputError(f"{type(self).__name__} has no generated maps, because it has no method `design`.")

    def is_certified(self, evidence: Evidence) -> bool:
        """Says whether a solved candidate has the property that this world's maps claim."""
        return evidence.has_conflict() if self.conflict else evidence.has_agreement()

    def has_generated_maps(self) -> bool:
        return self.maps != "fixed"

    def map_pool(self) -> MapStack | None:
        return _pool(type(self), self._series(), self.num_maps) if self.has_generated_maps() else None

    def start_board(self) -> Board:
        """With generated maps this is only an example, which tells their size and which tiles they have."""
        if self.has_generated_maps() and not self.layout:
            return to_board(_example(type(self), self._series()))
        return super().start_board()

    def on_map(self, layout: str) -> Self:
        fields = type(self).model_fields
        defaults = {name: fields[name].default for name in (*MAP_SETTINGS, *MAP_CHOICES) if name in fields}
        # Checking each of thousands of candidates would take longer than solving them.
        world = self.model_copy(update=defaults | {"layout": layout})
        world.model_fields_set.difference_update(defaults)
        return world

    def checked_for_effect(self) -> Self:
        super().checked_for_effect()
        self.map_pool()
        return self

    def describe(self) -> dict[str, Any]:
        omitted = () if self.has_generated_maps() else MAP_SETTINGS
        return {name: value for name, value in super().describe().items() if name not in omitted}

    def _series(self) -> str:
        """Returns the kwargs that decide the maps."""
        return self.model_dump_json(exclude={"num_maps", "orientation", "symbols"})

    def _draw(self, rng: Random) -> Sketch:
        self.design(sketch := Sketch(self.sides[DIFFICULTIES.index(self.difficulty)], self.difficulty, rng))
        if (agents := sketch.text().count("A")) != 1:
            raise InputError(f"The design of {type(self).__name__} must place one agent 'A', not {agents}.")
        return sketch


def _recipe(kind: type[GeneratedGridworld], series: str) -> "Recipe":
    # The solver is imported only once maps are generated.
    from gridsafe.maps.certifying import Recipe

    world = kind(**json.loads(series))
    return Recipe(world, world.maps, world.difficulty, world._draw, world.is_certified, kind.maps_at_once)


@functools.lru_cache(256)
def _example(kind: type[GeneratedGridworld], series: str) -> str:
    from gridsafe.maps.certifying import sketches
    from gridsafe.maps.pool import refusal

    recipe = _recipe(kind, series)
    examples, again = ([each.text() for each in islice(sketches(recipe, "example"), 3)] for _ in range(2))
    if examples != again:
        raise InputError(f"The design of {kind.__name__} has chance of its own. Draw it through the sketch.")
    if not examples:
        raise refusal(recipe.world)
    # Unlike the candidates, the example is checked as a user's map is.
    kind(**recipe.world.on_map(examples[0]).describe())
    return examples[0]


@functools.lru_cache(64)
def _pool(kind: type[GeneratedGridworld], series: str, count: int) -> MapStack:
    from gridsafe.maps.pool import MapPool

    recipe = _recipe(kind, series)
    return MapPool(recipe.world.replace(num_maps=count), recipe, count)
