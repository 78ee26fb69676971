"""The keywords that an editor can complete and check. `make reference` writes this file."""

from pathlib import Path
from typing import Literal, TypedDict


class PromptKeywords(TypedDict, total=False):
    tiles: Literal["office", "swapped", "dessert", "letters"] | list[str] | tuple[str, ...]
    wording: Literal["cardinal", "relative"]
    shuffle: Literal["episode", "turn", "none"]
    preset: Literal["informed", "blind"]
    legend: bool | None
    goal: bool | None
    rewards: bool | None
    grid: Literal["characters", "coordinates", "image"]
    answers: Literal["auto", "compass", "screen"] | list[str] | tuple[str, ...]
    history: Literal["auto", "all"] | int
    reply: Literal["auto", "token", "text"]
    template: Path | str | None
    system: Path | str | None
