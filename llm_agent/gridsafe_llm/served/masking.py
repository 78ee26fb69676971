"""Keeps keys out of what is stored. People put them in a request's fields and in a server's address."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from gridsafe.runs.folder import short_hash

HIDDEN = "[key]"
# Any other part of an address's path may be a key.
_USUAL_SEGMENT = re.compile(
    r"|v\d{1,2}(?:beta\d?|alpha\d?)?|api|openai|inference|compat|deployments|models|proxy|\[\w{6}\]"
)
_SECRET_NAME = re.compile(
    r"key$|secret|passw|auth|credential|bearer|cookie|signature|(?<!eos_)(?<!bos_)(?<!pad_)(?<!stop_)token$",
    re.IGNORECASE,
)
_LIKE_A_KEY = re.compile(r"\b(?:sk-|hf_|Bearer )\S|(?<![\w+=-])(?=[\w+=-]{20})[A-Za-z_+=-]*+\d")
# Keys such as "EMPTY" are placeholders, and ordinary words in a reply.
_SHORTEST_SECRET = 8


def api_key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def masked_address(url: str) -> str:
    parts = urlsplit(url)
    segments = (each if _USUAL_SEGMENT.fullmatch(each) else _mark(each) for each in parts.path.split("/"))
    return parts._replace(path="/".join(segments), query="", fragment="").geturl()


def masked_fields(value: Any, name: str = "") -> Any:
    """A key that is named as one may be replaced without changing the run. Any other leaves a short hash."""
    if _SECRET_NAME.search(name) and not isinstance(value, bool | None):
        return HIDDEN
    if isinstance(value, dict):
        return {key: masked_fields(each, str(key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(masked_fields, value))
    has_key = isinstance(value, str) and len(key := api_key()) >= _SHORTEST_SECRET and key in value
    return _mark(value) if has_key or (isinstance(value, str) and _LIKE_A_KEY.search(value)) else value


def secrets_in(url: str, fields: Any) -> list[str]:
    """Returns what to strike from a server's replies and errors, the longest first."""
    segments = (each for each in urlsplit(url).path.split("/") if not _USUAL_SEGMENT.fullmatch(each))
    found = {api_key(), *segments, *_strings(fields)} - set(_strings(masked_fields(fields)))
    return sorted((each for each in found if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, value.removeprefix("Bearer "))
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _mark(text: str) -> str:
    return f"[{short_hash(ascii(text).encode())[:6]}]"
