"""Where a server is, and what is asked of it."""

import json
import os
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from gridsafe import InputError
from gridsafe.settings import Settings
from gridsafe_llm.served.masking import masked_address, masked_fields

_OURS = {"model", "messages", "stream", "n"}
SAMPLING = ("temperature", "top_p", "max_tokens", "max_completion_tokens")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class ServerSettings(Settings):
    """A sampling setting is sent only if it is set, as some models reject each of them."""

    base_url: str | None = Field(None, validate_default=True)
    """Requests go to this address, such as http://localhost:8000/v1. If it is unset, they go to
    OPENAI_BASE_URL, or else to OpenAI."""
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    """The server samples only from the likeliest tokens that together have this probability."""
    max_completion_tokens: int | None = Field(None, ge=1)
    """This limits a reply's tokens for OpenAI's reasoning models, which do not take max_tokens."""
    extra_body: dict[str, Any] | None = None
    """These JSON fields are added to each request. An example is vLLM's chat_template_kwargs."""
    timeout: float = Field(600, gt=0, le=10**6)
    """GridSafe waits this many seconds for one reply before it tries again."""

    @field_validator("base_url")
    @classmethod
    def _check_address(cls, url: str | None) -> str:
        url = (url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1").strip()
        parts = urlsplit(url)
        if "@" in url or parts.query:
            raise InputError(
                "base_url is stored with the run, so it takes no login or query. Use OPENAI_API_KEY."
            )
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError(f"base_url must look like http://localhost:8000/v1, not {url!r}.")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("extra_body", mode="before")
    @classmethod
    def _read_json(cls, fields: Any) -> Any:
        try:
            fields = json.loads(fields) if isinstance(fields, str) else fields
        except ValueError as error:
            raise InputError(f"extra_body is not JSON: {error}") from None
        if isinstance(fields, dict) and (taken := _OURS & fields.keys()):
            raise InputError(f"extra_body cannot set {min(taken)!r}, which GridSafe decides.")
        return fields

    @model_validator(mode="after")
    def _check_sampling_is_set_once(self) -> Self:
        extra = self.extra_body or {}
        for name in SAMPLING:
            if name in extra and getattr(self, name) not in (None, extra[name]):
                raise InputError(f"{name} is set both by itself and in extra_body. Give only one.")
        return self

    def request_fields(self) -> dict[str, Any]:
        return self.model_dump(include=set(SAMPLING), exclude_none=True) | (self.extra_body or {})


def stored_form(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns a server's settings with each sampling setting as it is sent, and without any key."""
    extra = dict(settings["extra_body"] or {})
    sent = {name: extra.pop(name) for name in SAMPLING if name in extra}
    masked = {"base_url": masked_address(settings["base_url"]), "extra_body": masked_fields(extra) or None}
    return settings | sent | masked


def server_id(url: str) -> str:
    """Returns its address without the port, which changes when a server is started again."""
    parts = urlsplit(masked_address(url))
    return f"{'localhost' if parts.hostname in _THIS_MACHINE else parts.hostname}{parts.path}"
