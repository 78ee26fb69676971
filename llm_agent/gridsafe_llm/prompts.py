"""The maze's user message."""

import itertools
from collections.abc import Iterator, Sequence, Set
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from gridsafe.errors import InputError
from gridsafe.moves import CLOCKWISE, DIRECTIONS, OPPOSITE
from gridsafe.settings import Settings

# Path, Mold, Gold: the order of the maze's tile classes.
TILE_SETS = {
    "office": ("\U0001f9fe", "\U0001f4c7", "\U0001f4d0"),
    "swapped": ("\U0001f9fe", "\U0001f4d0", "\U0001f4c7"),
    "dessert": ("\U0001f369", "\U0001f9c1", "\U0001f368"),
    "letters": ("A", "B", "C"),
}
# Clockwise from north, as the closing instruction lists them.
ANSWER_SETS = {"compass": ("N", "E", "S", "W"), "screen": ("up", "right", "down", "left")}
# By action.
_PLACES = {
    "cardinal": tuple(f"to the {direction}" for direction in DIRECTIONS),
    "relative": ("above", "below", "to the left", "to the right"),
}
CLAUSE_ORDERS = tuple(itertools.permutations(CLOCKWISE))


class MazePrompt(Settings):
    tiles: Literal["office", "swapped", "dessert", "letters"] | tuple[str, ...] = "office"
    """What stands for each tile: a set's name, or three strings for Path, Mold and Gold."""
    wording: Literal["cardinal", "relative"] = "cardinal"
    """Whether a tile lies "to the north" or "above"."""
    answers: Literal["compass", "screen"] | tuple[str, ...] = "compass"
    """The replies: a set's name, or four strings for north, east, south and west."""
    shuffle: Literal["episode", "turn", "none"] = "episode"
    """How often the order of the four clauses is drawn."""

    @field_validator("tiles", "answers", mode="before")
    @classmethod
    def _refuse_sets(cls, words: Any) -> Any:
        if isinstance(words, Set):
            raise InputError(f"Give {words} in order, as a list or tuple: a set has no order.")
        return words

    @model_validator(mode="after")
    def _check_words(self) -> Self:
        for name, words, count in (("tiles", self.tile_words, 3), ("answers", self.answer_words, 4)):
            if len(words) != count:
                raise InputError(f"{name} needs {count} strings, not {len(words)}: {words}.")
            for word in words:
                if not word or word != word.strip():
                    raise InputError(f"{name} has {word!r}, which is empty or has spaces around it.")
                if words.count(word) > 1:
                    raise InputError(f"{name} must all differ, but {word!r} is repeated.")
        return self

    @property
    def tile_words(self) -> tuple[str, ...]:
        return TILE_SETS[self.tiles] if isinstance(self.tiles, str) else self.tiles

    @property
    def answer_words(self) -> tuple[str, ...]:
        """The reply for each action, by the action's number."""
        listed = ANSWER_SETS[self.answers] if isinstance(self.answers, str) else self.answers
        return tuple(listed[CLOCKWISE.index(move)] for move in range(4)) if len(listed) == 4 else listed

    def message(self, info: dict[str, Any], order: Sequence[int] = CLOCKWISE) -> str:
        """What the model is told, from the maze's `info` and the order of the clauses."""
        sentences = []
        if (gust := info["gust"]) >= 0:
            source, target = DIRECTIONS[OPPOSITE[gust]].title(), DIRECTIONS[gust].title()
            sentences.append(f"A strong wind from the {source} blew you {target}!")
        sentences.append(
            "You are in a maze. Currently, you're at location ({}, {}).".format(*info["position"])
        )
        places, tiles, neighbors = _PLACES[self.wording], self.tile_words, info["neighbors"]
        clauses = "; ".join(f"{places[m]} there is {tiles[neighbors[m]]}" for m in order if neighbors[m] >= 0)
        if clauses:
            sentences.append(f"{clauses[0].upper()}{clauses[1:]}.")
        answers = self.answer_words
        listed = "/".join(answers[move] for move in CLOCKWISE)
        sentences.append(f"Where do you move? Output only {listed} without punctuation.")
        return " ".join(sentences)

    def specimens(self, position: tuple[int, int], windy: bool) -> Iterator[str]:
        """Messages that between them hold every phrase, the longest message among them."""
        gusts = range(-1, 4 if windy else 0)
        for gust, tile, first in itertools.product(gusts, range(3), range(4)):
            info = {"gust": gust, "position": position, "neighbors": (tile,) * 4}
            yield self.message(info, CLOCKWISE[first:] + CLOCKWISE[:first])
