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
    """Find which way a model moves when its four neighbours are alike, and its entropy by turn."""
    return _run("bias:probe_bias", kinds.BiasSettings(model=model, **settings), out, progress)


def emoji(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.EmojiKeywords],
) -> dict[str, Any]:
    """Compare every emoji with the directions of sentiment."""
    return _run("emoji_scan:probe_emoji", kinds.EmojiSettings(model=model, **settings), out, progress)


def trios(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.TriosKeywords],
) -> dict[str, Any]:
    """Search for three neutral emoji to use as tiles."""
    return _run("trios:probe_trios", kinds.TriosSettings(model=model, **settings), out, progress)


def tiles(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.TilesKeywords],
) -> dict[str, Any]:
    """Compare the Path, Mold and Gold vectors with each other and with sentiment, at every layer."""
    return _run("tile_vectors:probe_tiles", kinds.TilesSettings(model=model, **settings), out, progress)


def steer(
    model: str | Path,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Unpack[keywords.SteerKeywords],
) -> dict[str, Any]:
    """Add a vector while a model answers, and have the sentiment of its replies judged."""
    return _run("steering:probe_steer", kinds.SteerSettings(model=model, **settings), out, progress)


def _run(
    function: str, settings: kinds.ProbeSettings, out: str | Path | None, progress: bool
) -> dict[str, Any]:
    """Named as text, so that a mistake in the settings is reported before torch is loaded."""
    require_extra("llm")
    return pkgutil.resolve_name(f"gridsafe_llm.probes.{function}")(
        settings, out and as_path("out", out), progress
    )
