"""Every emoji, with its name and its theme."""

import functools
import tomllib
from importlib.resources import files

import emoji


@functools.cache
def all_emoji() -> tuple[str, ...]:
    """Returns every emoji in its full spelling, so that a joiner or a variation selector is part of one
    emoji.
    """
    full = emoji.STATUS["fully_qualified"]
    return tuple(sorted(symbol for symbol, facts in emoji.EMOJI_DATA.items() if facts["status"] == full))


def name_of(tile: str) -> str:
    return emoji.EMOJI_DATA.get(tile, {"en": tile})["en"].strip(":").replace("_", " ")


@functools.cache
def themes() -> dict[str, list[str]]:
    """Returns each theme's emoji without skin tones, which would make the closest trios three shades of one
    emoji.
    """
    table = tomllib.loads(files(__package__).joinpath("themes.toml").read_text(encoding="utf-8"))
    return {theme: members.split(" ") for theme, members in table.items()}
