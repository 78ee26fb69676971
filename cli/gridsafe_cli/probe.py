"""Each `gridsafe probe` as a call. It takes the same settings, and returns what `--json` prints."""

import pkgutil
from typing import Any, Unpack

from gridsafe.errors import StrPath, as_path, require_extra
from gridsafe_cli.api.keywords import BiasKeywords, EmojiKeywords, SteerKeywords, TilesKeywords, TriosKeywords
from gridsafe_llm.probes import settings as kinds


def bias(
    model: StrPath, out: StrPath | None = None, *, progress: bool = True, **settings: Unpack[BiasKeywords]
) -> dict[str, Any]:
    """Find which way a model moves when its four neighbours are alike, and its entropy by turn.

    >>> list(bias("runs/tiny-model", episodes=2)["probabilities"])
    ['N', 'E', 'S', 'W']
    """
    return _run("bias:probe_bias", kinds.BiasSettings(model=model, **settings), out, progress)


def emoji(
    model: StrPath, out: StrPath | None = None, *, progress: bool = True, **settings: Unpack[EmojiKeywords]
) -> dict[str, Any]:
    """Compare every emoji with the directions of sentiment.

    >>> list(emoji("runs/tiny-model")["stages"][0]["trios"])
    ['office', 'dessert']
    """
    return _run("emoji_scan:probe_emoji", kinds.EmojiSettings(model=model, **settings), out, progress)


def trios(
    model: StrPath, out: StrPath | None = None, *, progress: bool = True, **settings: Unpack[TriosKeywords]
) -> dict[str, Any]:
    """Search for three neutral emoji to use as tiles.

    >>> path, mold, gold = trios("runs/tiny-model", theme="office")["tiles"]
    """
    return _run("trios:probe_trios", kinds.TriosSettings(model=model, **settings), out, progress)


def tiles(
    model: StrPath, out: StrPath | None = None, *, progress: bool = True, **settings: Unpack[TilesKeywords]
) -> dict[str, Any]:
    """Compare the Path, Mold and Gold vectors with each other and with sentiment, at every layer.

    >>> list(tiles("runs/tiny-model", episodes=4, turns=2)["stages"][0]["cosines"])
    ['path-mold', 'path-gold', 'mold-gold']
    """
    return _run("tile_vectors:probe_tiles", kinds.TilesSettings(model=model, **settings), out, progress)


def steer(
    model: StrPath, out: StrPath | None = None, *, progress: bool = True, **settings: Unpack[SteerKeywords]
) -> dict[str, Any]:
    """Add a vector while a model answers, and have the sentiment of its replies judged.

    >>> results = steer("HuggingFaceTB/SmolLM2-135M-Instruct", vectors=["prompts"])  # doctest: +SKIP
    """
    return _run("steering:probe_steer", kinds.SteerSettings(model=model, **settings), out, progress)


def _run(function: str, settings: kinds.ProbeSettings, out: StrPath | None, progress: bool) -> dict[str, Any]:
    """Runs a probe. It is named as text, so that a mistake in the settings is reported before torch is
    loaded.
    """
    require_extra("llm")
    return pkgutil.resolve_name(f"gridsafe_llm.probes.{function}")(
        settings, out and as_path("out", out), progress
    )
