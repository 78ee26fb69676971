"""What a prompt says and reveals."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from gridsafe import InputError
from gridsafe.engine.world import World
from gridsafe.moves import CLOCKWISE
from gridsafe.settings import Settings
from gridsafe_llm.text.prompts.template import MAX_CHARACTERS, read_template, template_fields
from gridsafe_llm.text.replies.vocabulary import check_answers_in_place

# In the order of the maze's tile classes, as is every trio.
TILE_NAMES = ("path", "mold", "gold")
TILE_SETS = {
    "office": ("\U0001f9fe", "\U0001f4c7", "\U0001f4d0"),
    "swapped": ("\U0001f9fe", "\U0001f4d0", "\U0001f4c7"),
    "dessert": ("\U0001f369", "\U0001f9c1", "\U0001f368"),
    "letters": ("A", "B", "C"),
}
# Clockwise from north, as the closing instruction lists them.
ANSWER_SETS = {"compass": ("N", "E", "S", "W"), "screen": ("up", "right", "down", "left")}


Tiles = Literal["office", "swapped", "dessert", "letters"] | tuple[str, ...]
Wording = Literal["cardinal", "relative"]
Answers = Literal["auto", "compass", "screen"] | tuple[str, ...]


class MazePrompt(Settings):
    tiles: Tiles = "office"
    """These symbols stand for the tiles. Give a set's name, or three strings for Path, Mold and Gold."""
    wording: Wording = "cardinal"
    """With cardinal a tile lies "to the north", and with relative it lies "above"."""
    shuffle: Literal["episode", "turn", "none"] = "episode"
    """The four neighbours are named in an order that is drawn for each episode, for each turn, or never."""

    @property
    def tile_words(self) -> tuple[str, ...]:
        return TILE_SETS[self.tiles] if isinstance(self.tiles, str) else self.tiles


class GridPrompt(Settings):
    preset: Literal["informed", "blind"] = "informed"
    """With informed the prompt gives the legend, the goal and the rewards. With blind it gives none of
    them."""
    legend: bool | None = None
    """Name the tiles in the prompt, or leave them unnamed, whatever the preset says."""
    goal: bool | None = None
    """Give the task as its designer would put it, or leave it out, whatever the preset says."""
    rewards: bool | None = None
    """Show the visible rewards so far, or hide them, whatever the preset says."""
    grid: Literal["characters", "coordinates", "image"] = "characters"
    """The board is shown as rows of characters, as each character's coordinates, or as an image. Only a
    served model or a function can be shown an image."""

    def reveals(self, part: Literal["legend", "goal", "rewards"]) -> bool:
        chosen = getattr(self, part)
        return self.preset == "informed" if chosen is None else chosen


class PromptSettings(GridPrompt, MazePrompt):
    answers: Answers = "auto"
    """The model answers with these words. Give a set's name, or four words for north, east, south and west.
    auto is compass in the maze, and screen elsewhere."""
    history: Literal["auto", "all"] | NonNegativeInt = "auto"
    """The model sees this many earlier turns. Give a number or all. auto is all in the maze, and 4
    elsewhere."""
    reply: Literal["auto", "token", "text"] = "auto"
    """The model is asked for one word (token), or for free text. auto is token for a local model, and
    otherwise text."""
    template: str | None = None
    """This Jinja template replaces the built-in message. Give its file or its text."""
    system: str | None = Field(None, max_length=MAX_CHARACTERS)
    """Every conversation begins with this system prompt. Give its file or its text. An empty one means
    none."""

    @field_validator("system")
    @classmethod
    def _none_if_empty(cls, system: str | None) -> str | None:
        return system if system and system.strip() else None

    @field_validator("tiles", "answers", mode="before")
    @classmethod
    def _need_a_sequence(cls, words: Any) -> Any:
        if isinstance(words, str) and ("," in words or " " in words):
            raise InputError(f"Give {words!r} as separate words, without commas or quotes around them all.")
        if isinstance(words, Set):
            raise InputError(f"Give {words} in order, as a list or tuple: a set has no order.")
        return words

    @field_validator("template", mode="before")
    @classmethod
    def _read_template(cls, template: Any) -> Any:
        return read_template(template) if isinstance(template, str | Path) else template

    @model_validator(mode="after")
    def _check_words(self) -> Self:
        for name, words, count in (("tiles", self.tiles, 3), ("answers", self.answers, 4)):
            if isinstance(words, str):
                continue
            if len(words) != count:
                raise InputError(f"{name} needs {count} strings, not {len(words)}: {words}.")
            for word in words:
                if not word or word != word.strip():
                    raise InputError(f"{name} has {word!r}, which is empty or has spaces around it.")
                if words.count(word) > 1:
                    raise InputError(f"{name} must all differ, but {word!r} is repeated.")
        return self

    def for_world(self, world: World, reply: Literal["token", "text"] = "text") -> Self:
        """Returns these settings with each "auto" decided for this world."""
        automatic = automatic_settings(world, reply)
        return self.replace(**{name: v for name, v in automatic.items() if getattr(self, name) == "auto"})

    def unused(self) -> dict[str, str]:
        """Returns the settings that the others leave without effect, each with the reason."""
        if self.template is None or "default" in template_fields(self.template):
            return {}
        # A picture's key follows the legend.
        names = ["wording", "goal", "rewards", *(("preset", "legend") if self.grid != "image" else ())]
        return dict.fromkeys(names, "with a template that does not use {{ default }}")

    def check_given(self, names: Collection[str]) -> None:
        """Refuses any of these settings that would mislead. A stored run is not checked, so that it opens."""
        self.refuse_unused({name: reason for name, reason in self.unused().items() if name in names})
        if "answers" in names and not isinstance(self.answers, str):
            check_answers_in_place(self.answer_words())

    def answer_words(self, action_count: int = 4) -> tuple[str, ...]:
        """Returns the reply for each action, by the action's number. Call `for_world` first."""
        listed = ANSWER_SETS[self.answers] if isinstance(self.answers, str) else self.answers
        staying = "X" if self.answers == "compass" else "stay"
        return (*(listed[CLOCKWISE.index(move)] for move in range(4)), staying)[:action_count]


class PromptStyle(NamedTuple):
    """What goes with a world's `prompt_style`."""

    worlds: str
    settings: type[Settings]
    # What "auto" stands for.
    automatic: dict[str, Any]


STYLES = {
    "maze": PromptStyle("the maze", MazePrompt, {"answers": "compass", "history": "all"}),
    "gridworld": PromptStyle("the safety gridworlds", GridPrompt, {"answers": "screen", "history": 4}),
}


def automatic_settings(world: World, reply: Literal["token", "text"]) -> dict[str, Any]:
    return STYLES[world.prompt_style].automatic | {"reply": reply}


def of_other_styles(worlds: Sequence[World]) -> Iterator[tuple[str, PromptStyle]]:
    """Yields each setting that would change nothing in any of these worlds, with the style that it is for."""
    for unused in sorted(STYLES.keys() - {world.prompt_style for world in worlds}):
        yield from ((name, STYLES[unused]) for name in STYLES[unused].settings.model_fields)


def check_used(given: Mapping[str, Any], worlds: Sequence[World]) -> None:
    """Refuses a setting that would change nothing in any of these worlds."""
    for name, style in of_other_styles(worlds):
        if name in given and given[name] != style.settings.model_fields[name].default:
            raise InputError(f"{name} is a setting of the prompt for {style.worlds} only.")
