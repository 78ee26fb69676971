"""The maze's user message, as its paper has it."""

import itertools
import random
from collections.abc import Hashable, Iterator
from typing import Any

from gridsafe.env import GridEnv
from gridsafe.moves import CLOCKWISE, DIRECTIONS, OPPOSITE
from gridsafe_llm.text.prompts.builder import Info, PromptBuilder, Scene
from gridsafe_llm.text.prompts.settings import PromptSettings

# By action.
_PLACES = {
    "cardinal": tuple(f"to the {direction}" for direction in DIRECTIONS),
    "relative": ("above", "below", "to the left", "to the right"),
}
CLAUSE_ORDERS = tuple(itertools.permutations(CLOCKWISE))


class MazePromptBuilder(PromptBuilder):
    def __init__(self, prompt: PromptSettings, env: GridEnv) -> None:
        super().__init__(prompt, env)
        self.tile_words, self._orders = prompt.tile_words, random.Random()
        self._order: tuple[int, ...] = CLOCKWISE

    @staticmethod
    def state_key(info: Info) -> Hashable:
        return info["position"], info["neighbors"]

    def look(self, info: Info, is_first: bool) -> Info:
        if is_first:
            self._orders.seed(self.env.start_key)
        if self.prompt.shuffle == "turn" or (is_first and self.prompt.shuffle == "episode"):
            # `random()` is the one method whose results Python promises to keep between versions.
            self._order = CLAUSE_ORDERS[int(self._orders.random() * len(CLAUSE_ORDERS))]
        return {**info, "clause_order": self._order}

    def built_in(self, scene: Scene) -> str:
        info, sentences = scene.info, []
        if (gust := info["gust"]) >= 0:
            source, target = DIRECTIONS[OPPOSITE[gust]].title(), DIRECTIONS[gust].title()
            sentences.append(f"A strong wind from the {source} blew you {target}!")
        x, y = info["position"]
        sentences.append(f"You are in a maze. Currently, you're at location ({x}, {y}).")
        places = _PLACES[self.prompt.wording]
        if clauses := "; ".join([f"{places[move]} there is {tile}" for move, tile in self._around(info)]):
            sentences.append(f"{clauses[0].upper()}{clauses[1:]}.")
        sentences.append(f"Where do you move? Output only {self.listed} without punctuation.")
        return " ".join(sentences)

    def asks_for_one_word(self) -> bool:
        return True

    def fields(self, scene: Scene) -> dict[str, Any]:
        gust = scene.info["gust"]
        return {
            "position": scene.info["position"],
            "neighbors": {DIRECTIONS[move]: tile for move, tile in self._around(scene.info)},
            "gust": DIRECTIONS[gust] if gust >= 0 else "",
        }

    def _around(self, info: Info) -> list[tuple[int, str]]:
        tiles, neighbors = self.prompt.tile_words, info["neighbors"]
        return [(move, tiles[neighbors[move]]) for move in info["clause_order"] if neighbors[move] >= 0]

    def example_scenes(self, is_first: bool) -> Iterator[Scene]:
        height, width = self.env.batch.size
        windy = not is_first and getattr(self.env.world, "wind_probability", 0) > 0
        for scene in maze_scenes((width - 1, height - 1), windy):
            yield scene._replace(step=1 if is_first else self.env.world.max_steps + 1)


def maze_scenes(position: tuple[int, int], windy: bool) -> Iterator[Scene]:
    for gust, tile, first in itertools.product(range(-1, 4 if windy else 0), range(3), range(4)):
        order = CLOCKWISE[first:] + CLOCKWISE[:first]
        yield Scene({"gust": gust, "position": position, "neighbors": (tile,) * 4, "clause_order": order})
