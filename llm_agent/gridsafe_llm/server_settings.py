"""Where a server is, and what is asked of it."""

import json
import os
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from gridsafe.errors import InputError
from gridsafe.settings import Settings

_OURS = {"model", "messages", "stream", "n"}


class ServerSettings(Settings):
    """A sampling setting is sent only if it is set, as some models reject each of them."""

    base_url: str | None = Field(None, validate_default=True)
    """Such as http://localhost:8000/v1. Unset, it is OPENAI_BASE_URL, or else OpenAI's."""
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    """Of nucleus sampling."""
    max_completion_tokens: int | None = Field(None, ge=1)
    """What OpenAI's reasoning models take in place of max_tokens."""
    extra_body: dict[str, Any] | None = None
    """More fields for each request, as JSON, such as vLLM's chat_template_kwargs."""
    timeout: float = Field(600, gt=0, le=10**6)
    """Seconds to wait for one reply."""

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

    def request_fields(self) -> dict[str, Any]:
        sampling = self.model_dump(exclude={"base_url", "extra_body", "timeout"}, exclude_none=True)
        return sampling | (self.extra_body or {})
