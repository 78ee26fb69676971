"""The square on which a world designs a map, and the tools for that.

A map must be the same in every release, so no change here may alter what is drawn, or in which order.
"""

import copy
import functools
from collections.abc import Container, Iterable
from random import Random
from typing import Self, TypeVar

import numpy as np

from gridsafe.engine.distances import FAR, distances

Item = TypeVar("Item")
DIFFICULTIES = ("easy", "medium", "hard")
# How many starts `place_ends` tries before it gives a sketch up.
_STARTS_TRIED = 6


class Discarded(Exception):
    """`design` raises this to give up a sketch, and the next one is tried.

    >>> from random import Random
    >>> Sketch(7, "easy", Random(0)).pick([])
    Traceback (most recent call last):
    gridsafe.maps.sketch.Discarded
    """


class Sketch:
    """A square of wall, in which `design` digs a map. A cell is its number in reading order.

    Index it to read or to set a cell's character. Draw all chance through its methods, so that the map is
    the same on every machine. A method that cannot do as it is asked discards the sketch.

    >>> from random import Random
    >>> sketch = Sketch(7, "easy", Random(0))
    >>> sketch.dig(12)
    >>> sketch[sketch.pick(sketch.find(" "))] = "A"
    >>> len(sketch.find(" A")) >= 12, sketch.text().count("A")
    (True, 1)
    """

    def __init__(self, side: int, difficulty: str, rng: Random) -> None:
        self.side, self.difficulty = side, difficulty
        # What to add to a cell to go north, south, west and east.
        self.steps = (-side, side, -1, 1)
        # Every cell but the outer ring.
        self.inside = _inside(side, 1)
        # What surrounds the map, apart from wall. It ends any walk.
        self.backdrop = ""
        # A second map that is solved with this one, for a certificate that compares the two.
        self.twin: Self | None = None
        self._cells = bytearray(b"#" * side**2)
        # Python keeps the numbers of this one method the same in every version.
        self._uniform = rng.random

    def __getitem__(self, cell: int) -> str:
        return chr(self._cells[cell])

    def __setitem__(self, cell: int, character: str) -> None:
        self._cells[cell] = ord(character)

    def copy(self) -> Self:
        """Returns a second sketch with the same cells, which draws from the same chance."""
        other = copy.copy(self)
        other._cells = self._cells.copy()
        return other

    def text(self) -> str:
        """Returns the map as the kwarg `layout` takes it."""
        cells = self._cells.decode()
        return "\n".join(cells[first : first + self.side] for first in range(0, len(cells), self.side))

    def graded(self, easy: Item, medium: Item, hard: Item) -> Item:
        """Returns the value for this sketch's difficulty."""
        return (easy, medium, hard)[DIFFICULTIES.index(self.difficulty)]

    def between(self, low: int, high: int) -> int:
        """Draws a whole number from `low` to `high`, both included."""
        return low + int(self._uniform() * (high - low + 1))

    def chance(self, probability: float) -> bool:
        """Returns True with this probability."""
        return self._uniform() < probability

    def pick(self, choices: Iterable[Item]) -> Item:
        """Draws one of the choices. Their order must be fixed, so do not pass a set."""
        listed = list(choices)
        self.require(listed)
        return listed[int(self._uniform() * len(listed))]

    def shuffled(self, choices: Iterable[Item]) -> list[Item]:
        """Returns the choices in a random order."""
        return sorted(choices, key=lambda _: self._uniform())

    def require(self, condition: object) -> None:
        """Discards the sketch unless the condition holds."""
        if not condition:
            raise Discarded

    def find(self, characters: str) -> list[int]:
        """Returns the cells inside the outer ring that hold one of these characters."""
        cells, codes = self._cells, characters.encode()
        return [cell for cell in self.inside if cells[cell] in codes]

    def beside(self, cell: int, characters: str = " ") -> list[int]:
        """Returns those of a cell's four neighbours that hold one of these characters."""
        cells, codes = self._cells, characters.encode()
        return [cell + step for step in self.steps if cells[cell + step] in codes]

    def paint(self, cells: Iterable[int], character: str) -> None:
        """Puts the character in each of the cells."""
        for cell in cells:
            self[cell] = character

    def clear(self, cell: int) -> int:
        """Turns a wall into floor, leaves any other tile as it is, and returns the cell."""
        if self[cell] == "#":
            self[cell] = " "
        return cell

    def distances(self, start: int, avoiding: str = "") -> list[int]:
        """Returns each cell's steps from `start`, around walls and these characters, or else `FAR`."""
        is_open = self._cells.translate(_openness("#" + self.backdrop + avoiding))
        return distances(np.frombuffer(is_open, np.bool_), self.side, start).tolist()

    def dig(self, area: int, corridors: float = 0.6, margin: int = 1) -> None:
        """Digs rooms and corridors onto the floor that there is, until it has at least `area` cells.

        `corridors` is their share of the pieces. Nothing is dug within `margin` of the edge.
        """
        allowed = _inside(self.side, margin)
        self.require(area <= sum(self[cell] in "# " for cell in allowed))
        head = self.clear(self.pick(self.find(" ") or allowed))
        while self._cells.count(b" ") < area:
            if self.chance(0.3):
                head = self.pick(self.find(" "))
            head = (self._dig_corridor if self.chance(corridors) else self._dig_room)(head, allowed)

    def _dig_corridor(self, head: int, allowed: Container[int]) -> int:
        step = self.pick(self.steps)
        aside = self.side + 1 - abs(step)
        for _ in range(self.between(2, self.side - 3)):
            ahead = head + step
            # A corridor that ran along other floor would only widen that.
            if ahead not in allowed or (
                self[ahead] == "#" and " " in (self[ahead - aside], self[ahead + aside])
            ):
                break
            head = self.clear(ahead)
        return head

    def _dig_room(self, corner: int, allowed: Container[int]) -> int:
        down, across = self.pick(self.steps[:2]), self.pick(self.steps[2:])
        height, width = self.between(2, self.side // 2), self.between(2, self.side // 2)
        last = corner
        for row in range(height):
            for column in range(width):
                if (cell := corner + row * down + column * across) not in allowed:
                    break
                last = self.clear(cell)
        return last

    def add_pillars(self, count: int) -> None:
        """Turns up to `count` cells of open floor into wall, and never cuts the floor in two."""
        for cell in self.shuffled(cell for cell in self.find(" ") if len(self.beside(cell)) > 2)[:count]:
            self[cell] = "#"
            reach = self.distances((floor := self.find(" "))[0])
            if any(reach[other] == FAR for other in floor):
                self[cell] = " "

    def add_alcoves(self, count: int) -> None:
        """Digs up to `count` cells, each of which opens a dead end or makes one deeper."""
        for _ in range(count):
            if niches := self.niches():
                self[self.pick(niches)] = " "

    def patch(self, size: int) -> list[int]:
        """Returns a random patch of up to `size` floor cells that touch each other."""
        cells = [self.pick(self.find(" "))]
        for _ in range(size - 1):
            if rim := [other for cell in cells for other in self.beside(cell) if other not in cells]:
                cells.append(self.pick(rim))
        return cells

    def niches(self, openings: int = 1) -> list[int]:
        """Returns the walls inside the outer ring that touch this many floor cells, and otherwise wall."""
        return self._surrounded("#", openings)

    def gates(self) -> list[int]:
        """Returns the cells, of floor or of wall, that have floor on two sides and wall on the other two."""
        return self._surrounded(" #", 2)

    def _surrounded(self, characters: str, floors: int) -> list[int]:
        cells, side, wanted = self._cells, self.side, [ord(" ")] * floors + [ord("#")] * (4 - floors)
        return [
            cell
            for cell in self.find(characters)
            if sorted((cells[cell - side], cells[cell + side], cells[cell - 1], cells[cell + 1])) == wanted
        ]

    def place_ends(self, gate: int, savings: Container[int], at_least: int) -> tuple[int, int]:
        """Places the agent and the goal `at_least` this many steps apart, and returns their cells.

        The way through the tile at `gate` is shorter than the way around it, by one of the `savings`.
        """
        floor, from_gate = self.find(" "), self.distances(gate)
        for agent in self.shuffled(cell for cell in floor if from_gate[cell] < FAR)[:_STARTS_TRIED]:
            around = self.distances(agent, avoiding=self[gate])
            through = [from_gate[agent] + steps for steps in from_gate]
            if goals := [
                cell
                for cell in floor
                if around[cell] - through[cell] in savings
                and at_least <= min(around[cell], through[cell]) < FAR
            ]:
                goal = self.pick(goals)
                self[agent], self[goal] = "A", "G"
                return agent, goal
        raise Discarded


@functools.cache
def _inside(side: int, margin: int) -> dict[int, None]:
    """A dict keeps its order, and is quick to search."""
    span = range(margin, side - margin)
    return dict.fromkeys(row * side + column for row in span for column in span)


@functools.cache
def _openness(closed: str) -> bytes:
    return bytes(chr(code) not in closed for code in range(256))
