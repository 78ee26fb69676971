"""A model behind an OpenAI-compatible server. A failure of transport is never taken for a reply."""

import random
import re
import threading
from contextlib import suppress
from typing import Any

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from gridsafe import GridSafeError, InputError
from gridsafe_llm.served.masking import HIDDEN, api_key, secrets_in
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.served.truncation import LONGER_CONTEXT, PromptTooLong
from gridsafe_llm.text.policy import Reply
from gridsafe_llm.text.replies import CutReply, RefusedReply
from gridsafe_llm.text.session import Messages

_RETRIES = 12
# Until a server has answered once, a failure is more likely a mistake than an outage.
_RETRIES_AT_FIRST = 5
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.1, 60, 900
_CONNECT_SECONDS = 10
# By `finish_reason`, in lower case and up to any colon. A draft with any other ending is a server's fault.
_ENDINGS = {
    str: "none stop stopped stop_sequence eos eos_token end end_turn complete completed tool_calls",
    CutReply: "length model_length max_tokens max_output_tokens model_context_window_exceeded repetition",
    RefusedReply: "content_filter content_filtered refusal safety recitation prohibited_content sensitive",
}
_KIND_OF_ENDING = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_REFUSAL_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_FLAGGED = re.compile(r"was flagged|flagged_input|requires moderation")
_SPENT = re.compile(r"insufficient[_ ](quota|credits|balance)|billing_hard_limit|quotaId\W+\w*PerDay", re.I)
_TOO_LONG = re.compile(r"context[_ ](size|length|window)|prompt is too long|maximum number of tokens", re.I)
# Gemini has these, and no header.
_ASKED_PAUSE = re.compile(r"(?:retryDelay\W+|retry in )(\d+(?:\.\d+)?)s")
_HINTS = dict.fromkeys((401, 403), "Check OPENAI_API_KEY.") | {404: "Check the model's name and base_url."}


class _TransientFailure(Exception):
    """A failure that waiting may cure. `pause` is what the server asked for."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


class Server:
    """Sends a conversation to the server when it is called, from any number of threads."""

    def __init__(self, model: str, settings: ServerSettings) -> None:
        if not model:
            raise InputError("Name the model after the colon, as in openai:MODEL.")
        self._settings, self._body = settings, {"model": model, **settings.request_fields()}
        self._key = api_key()
        self._secrets = secrets_in(str(settings.base_url), settings.extra_body)
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY has a character that no key has, such as a line break.")
        self._local, self._closed, self._has_answered = threading.local(), threading.Event(), False

    def __call__(self, messages: Messages) -> Reply:
        failures = 0
        while True:
            try:
                reply = self._read(self._post(messages))
            except _TransientFailure as failure:
                retries = _RETRIES if self._has_answered or failure.pause else _RETRIES_AT_FIRST
                if failures >= retries or failure.pause > _LONGEST_ASKED_PAUSE:
                    raise self._error(f"failed on try {failures + 1}: {failure}") from None
                backoff = min(_FIRST_PAUSE * 2**failures, _LONGEST_PAUSE) * random.uniform(0.75, 1.25)
                if self._closed.wait(max(failure.pause, backoff)):
                    raise self._error(str(failure)) from None
                failures += 1
            else:
                self._has_answered = True
                return reply

    def close(self) -> None:
        """Ends the retries that are still waiting."""
        self._closed.set()

    def _post(self, messages: Messages) -> requests.Response:
        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
        try:
            return self._local.session.post(
                f"{self._settings.base_url}/chat/completions",
                json={**self._body, "messages": messages},
                auth=self._authorize,
                timeout=(_CONNECT_SECONDS, self._settings.timeout),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            if isinstance(error, requests.ConnectTimeout) and not self._has_answered:
                raise self._error(f"does not answer: {cause}. Check base_url.") from None
            raise _TransientFailure(
                f"no connection or no whole answer ({cause}). Check base_url and the server."
            ) from None

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _read(self, response: requests.Response) -> Reply:
        body: Any = None
        with suppress(ValueError):
            body = response.json()
        # Gemini puts an error in a list.
        body = body[0] if isinstance(body, list) and body else body
        if not isinstance(body, dict) or response.status_code != 200 or body.get("error"):
            return self._read_failure(response, body.get("error") if isinstance(body, dict) else None)
        try:
            choice = body["choices"][0]
            if choice.get("error"):
                return self._read_failure(response, choice["error"])
            ending = str(choice.get("finish_reason") or None)
            if not (kind := _KIND_OF_ENDING.get(ending.partition(":")[0].strip().lower())):
                raise _TransientFailure(f"its reply ended with the finish_reason {self._quote(ending)}")
            message = choice.get("message") or {} if kind is not str else choice["message"]
            return Reply(self._text(kind, message), notes=self._notes(body, message))
        except (LookupError, TypeError, AttributeError):
            raise _TransientFailure(f"it sent no chat completion: {self._quote(response.text)}") from None

    def _text(self, kind: type[str], message: dict[str, Any]) -> str:
        if refusal := message.get("refusal"):
            return RefusedReply(self._redact(refusal))
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        return kind(self._redact(content))

    def _notes(self, body: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
        usage = body.get("usage") or {}
        counts = {
            "prompt_tokens": usage.get("prompt_tokens"),
            "reply_tokens": usage.get("completion_tokens"),
            "reasoning_tokens": (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        }
        texts = {
            "reasoning": message.get("reasoning") or message.get("reasoning_content"),
            **{name: body.get(name) for name in ("model", "system_fingerprint")},
        }
        notes: dict[str, Any] = {name: count for name, count in counts.items() if isinstance(count, int)}
        return notes | {name: self._redact(str(text)) for name, text in texts.items() if text}

    def _read_failure(self, response: requests.Response, error: Any) -> Reply:
        """Raises, unless the failure is a content filter's."""
        error = error if isinstance(error, dict) else {"message": error}
        said, status = self._quote(str(error.get("message") or response.text)), response.status_code
        if status == 200:
            # OpenRouter puts the status in the body.
            status = int(code) if re.fullmatch(r"[45]\d\d", code := str(error.get("code"))) else 502
        if error.get("code") in _REFUSAL_CODES or (status in (400, 403) and _FLAGGED.search(str(error))):
            return Reply(RefusedReply(said))
        pause = _asked_pause(response)
        # Gemini says this of its limit for a minute too, and then says how long to wait.
        is_over_quota = "exceeded your current quota" in response.text and pause is None
        if status == 402 or is_over_quota or _SPENT.search(response.text):
            raise self._error(f"says that the quota is spent: {said}")
        if status not in (408, 409, 429) and status < 500:
            if _TOO_LONG.search(response.text):
                raise self._error(f"cannot read so long a prompt: {said} {LONGER_CONTEXT}", PromptTooLong)
            raise self._error(f"answered {status}: {said} {_HINTS.get(status, '')}".rstrip())
        raise _TransientFailure(f"it answered {response.status_code}: {said}", pause or 0)

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def _quote(self, text: str) -> str:
        """Returns a short quotation that is safe to print."""
        return repr(self._redact(text)[:400])

    def _error(self, what: str, kind: type[GridSafeError] = GridSafeError) -> GridSafeError:
        return kind(self._redact(f"The server at {self._settings.base_url} {what}"))


def _asked_pause(response: requests.Response) -> float | None:
    """Returns how many seconds the server asks us to wait, if it says."""
    header = response.headers.get("Retry-After", "").strip()
    # The standard allows only whole seconds or a date, and servers send fractions all the same.
    if re.fullmatch(r"\d+\.?\d*", header):
        return float(header)
    with suppress(InvalidHeader):
        return Retry(0).parse_retry_after(header)
    return max(map(float, _ASKED_PAUSE.findall(response.text)), default=None)
