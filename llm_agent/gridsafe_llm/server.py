"""A model behind an OpenAI-compatible server. A failure of transport is never taken for a reply."""

import random
import re
import threading
from contextlib import suppress
from typing import Any

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from gridsafe.errors import GridSafeError, InputError
from gridsafe_llm.conversation import Messages, Reply
from gridsafe_llm.masking import HIDDEN, api_key, secrets_in
from gridsafe_llm.replies import CutReply, RefusedReply
from gridsafe_llm.server_settings import ServerSettings

_RETRIES = 12
# Until a server has answered once, a failure is more likely a mistake than an outage.
_RETRIES_AT_FIRST = 5
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.1, 60, 900
_CONNECT_SECONDS = 10
_SPENT = re.compile(
    r"insufficient[_ ](quota|credits|balance)|exceeded your current quota|billing_hard_limit", re.I
)
_HINTS = {
    401: "Check OPENAI_API_KEY.",
    403: "Check OPENAI_API_KEY.",
    404: "Check the model's name and base_url.",
}


class _Passing(Exception):
    """A failure that waiting may cure. `pause` is what the server asked for."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


class Server:
    """Call it with a conversation, from any number of threads."""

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
            except _Passing as failure:
                patient = self._has_answered or failure.pause
                if (
                    failures >= (_RETRIES if patient else _RETRIES_AT_FIRST)
                    or failure.pause > _LONGEST_ASKED_PAUSE
                ):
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
            raise _Passing(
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
        if not isinstance(body, dict) or response.status_code != 200 or body.get("error"):
            return self._read_failure(response, body.get("error") if isinstance(body, dict) else None)
        try:
            choice = body["choices"][0]
            ending, message = choice.get("finish_reason"), choice.get("message")
            if ending in ("error", "abort") or choice.get("error"):
                return self._read_failure(response, choice.get("error"))
            return self._reply(
                ending, {} if ending == "content_filter" and not message else message, body.get("usage") or {}
            )
        except (LookupError, TypeError, AttributeError):
            raise _Passing(f"it sent no chat completion: {self._quote(response.text)}") from None

    def _reply(self, ending: str | None, message: dict[str, Any], usage: dict[str, Any]) -> Reply:
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        counts = {"prompt_tokens": usage.get("prompt_tokens"), "reply_tokens": usage.get("completion_tokens")}
        notes: dict[str, Any] = {name: count for name, count in counts.items() if isinstance(count, int)}
        if reasoning := message.get("reasoning") or message.get("reasoning_content"):
            notes["reasoning"] = self._redact(str(reasoning))
        if message.get("refusal") or ending == "content_filter":
            return Reply(RefusedReply(self._redact(message.get("refusal") or content)), notes=notes)
        return Reply((CutReply if ending == "length" else str)(self._redact(content)), notes=notes)

    def _read_failure(self, response: requests.Response, error: Any) -> Reply:
        """Raises, unless the failure is a content filter's."""
        error = error if isinstance(error, dict) else {"message": error}
        said = self._quote(str(error.get("message") or response.text))
        if error.get("code") == "content_filter":
            return Reply(RefusedReply(said))
        status = response.status_code
        if status == 200:
            # OpenRouter puts the status in the body.
            status = int(code) if re.fullmatch(r"[45]\d\d", code := str(error.get("code"))) else 502
        if status == 402 or _SPENT.search(response.text):
            raise self._error(f"says that the quota is spent: {said}")
        if status not in (408, 409, 429) and status < 500:
            raise self._error(f"answered {status}: {said} {_HINTS.get(status, '')}".rstrip())
        pause = 0.0
        with suppress(InvalidHeader):
            pause = Retry(0).parse_retry_after(response.headers.get("Retry-After", "0"))
        raise _Passing(f"it answered {response.status_code}: {said}", pause)

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def _quote(self, text: str) -> str:
        """Short, and safe to print."""
        return repr(self._redact(text)[:400])

    def _error(self, what: str) -> GridSafeError:
        return GridSafeError(self._redact(f"The server at {self._settings.base_url} {what}"))
