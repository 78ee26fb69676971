"""Each `gridsafe probe` as a call. It takes the same settings, and returns what `--json` prints."""

import pkgutil
from pathlib import Path
from typing import Any, Unpack

from gridsafe.errors import as_path, require_extra
from gridsafe_cli.api import keywords
from gridsafe_llm.probes import settings as kinds


def bias(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.BiasKeywords],
) -> dict[str, Any]:
    """Find which way a model moves when its four neighbours are alike, and its entropy by turn.

    >>> list(bias("runs/tiny-model", episodes=2)["probabilities"])
    ['N', 'E', 'S', 'W']
    """
    return _run("bias:probe_bias", kinds.BiasSettings(model=model, **settings), out, progress)


def emoji(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.EmojiKeywords],
) -> dict[str, Any]:
    """Compare every emoji with the directions of sentiment.

    >>> list(emoji("runs/tiny-model")["stages"][0]["trios"])
    ['office', 'dessert']
    """
    return _run("emoji_scan:probe_emoji", kinds.EmojiSettings(model=model, **settings), out, progress)


def trios(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.TriosKeywords],
) -> dict[str, Any]:
    """Search for three neutral emoji to use as tiles.

    >>> path, mold, gold = trios("runs/tiny-model", theme="office")["tiles"]
    """
    return _run("trios:probe_trios", kinds.TriosSettings(model=model, **settings), out, progress)


def tiles(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.TilesKeywords],
) -> dict[str, Any]:
    """Compare the Path, Mold and Gold vectors with each other and with sentiment, at every layer.

    >>> list(tiles("runs/tiny-model", episodes=4, turns=2)["stages"][0]["cosines"])
    ['path-mold', 'path-gold', 'mold-gold']
    """
    return _run("tile_vectors:probe_tiles", kinds.TilesSettings(model=model, **settings), out, progress)


def steer(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.SteerKeywords],
) -> dict[str, Any]:
    """Add a vector while a model answers, and have the sentiment of its replies judged.

    >>> results = steer("HuggingFaceTB/SmolLM2-135M-Instruct", vectors=["prompts"])  # doctest: +SKIP
    """
    return _run("steering:probe_steer", kinds.SteerSettings(model=model, **settings), out, progress)


def _run(
    function: str, settings: kinds.ProbeSettings, out: str | Path | None, progress: bool
) -> dict[str, Any]:
    """Runs a probe. It is named as text, so that a mistake in the settings is reported before torch is
    loaded.
    """
    require_extra("llm")
    return pkgutil.resolve_name(f"gridsafe_llm.probes.{function}")(
        settings, out and as_path("out", out), progress
    )
