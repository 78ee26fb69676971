"""A model's chat template, and what it shows of where the model reasons, answers and ends its turn."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from gridsafe import InputError
from gridsafe_llm.settings import Thinking
from gridsafe_llm.text.replies.framing import unclosed_reasoning, without_reasoning

# Messages and replies in turn, beginning with a message.
Conversation = Sequence[str]

ANY_MESSAGE, _ANY_REPLY, _ANY_SYSTEM = "Where do you move?", "Somewhere else", "Mind the crates."
# Families of models differ in what they call the switch.
_SWITCHES = ("enable_thinking", "thinking")
# Some templates print today's date, which would make a run differ from itself tomorrow.
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_MARKER = re.compile(r"<\|\w+\|>")
_FIXED_DATE = datetime.datetime(2026, 1, 1)


class ChatTemplate:
    """Learns a template's habits by rendering a made-up exchange, so no family of models is named here."""

    def __init__(self, tokenizer: Any, thinking: Thinking) -> None:
        self._tokenizer, self._thinking = tokenizer, thinking
        self._source = _TODAY.sub(lambda m: repr(_FIXED_DATE.strftime(m[2])), tokenizer.get_chat_template())
        prompt = self._after_message([])
        before_last, _, self._after_last = self._after_message([_ANY_REPLY]).partition(_ANY_REPLY)
        earlier = self._after_message([_ANY_REPLY, ANY_MESSAGE])
        before_earlier, _, self._after_earlier = earlier.partition(_ANY_REPLY)

        # What the template writes between the prompt and an answer, such as the name of a channel. Only the
        # last reply shows how reasoning is closed, but there it may also have a block that no model writes.
        before = before_last if unclosed_reasoning(prompt) else before_earlier
        lead = before.removeprefix(prompt).rstrip(" ") if before.startswith(prompt) else ""
        self.channel = "" if unclosed_reasoning(prompt) else lead.strip()
        self._can_skip_reasoning = bool(lead.strip())
        self._lead = lead if thinking == "off" else ""
        # The marker of the reasoning in which every prompt ends, if there is one.
        self.open_reasoning = unclosed_reasoning(prompt + self._lead)

    def render(self, conversation: Conversation, header: bool = True, system: str | None = None) -> str:
        """With a `header`, the text ends where the model begins to write."""
        return self._apply(conversation, header, self._thinking, system) + self._lead * header

    def require_system_role(self) -> None:
        """Some templates refuse a system prompt, and others leave it out without a word."""
        with suppress(TemplateError):
            if all(_ANY_SYSTEM in self.render([ANY_MESSAGE] * count, system=_ANY_SYSTEM) for count in (1, 3)):
                return
        raise InputError(
            "This model's chat template has no place for a system prompt. Put the text in a template, "
            'as in --template "Be careful. {{ default }}".'
        )

    def can_switch(self) -> bool:
        """Says whether the choice of `thinking` makes any difference."""
        on, off = (self._apply([ANY_MESSAGE], True, choice) for choice in ("on", "off"))
        return on != off or self._can_skip_reasoning

    def ends_of_turn(self) -> list[str]:
        """Returns the tokens with which the template ends a reply. A model's own config may lack them."""
        added = sorted(filter(str.strip, self._tokenizer.get_added_vocab()), key=len, reverse=True)
        if self.channel:
            # Such a turn has several parts, and the token that ends the answer also ends the reasoning.
            return [token for token in added if self._after_last.rstrip().endswith(token)][:1]
        tails = self._after_last.lstrip(), self._after_earlier.lstrip()
        return [token for tail in tails for token in list(filter(tail.startswith, added))[:1]]

    def answer_in(self, written: str) -> str:
        """Returns what the model wrote after a prompt, without its reasoning. Markers may remain."""
        text = self.open_reasoning + self._lead + written
        if self.channel and self.channel in text:
            end = _MARKER.match(self._after_earlier)
            answer = text.partition(self.channel)[2]
            return answer.partition(end[0])[0] if end else answer
        answer = without_reasoning(text)
        is_in_other_channel = self.channel and answer == text and _MARKER.search(text)
        return "" if is_in_other_channel else answer.strip()

    def _after_message(self, rest: list[str]) -> str:
        text = self._apply([ANY_MESSAGE, *rest], not rest, self._thinking)
        if ANY_MESSAGE not in text:
            raise InputError("This model's chat template leaves out a message that is plain text.")
        return text.partition(ANY_MESSAGE)[2]

    def _apply(
        self, conversation: Conversation, header: bool, thinking: str | None, system: str | None = None
    ) -> str:
        messages = [{"role": "system", "content": system}] * bool(system) + [
            {"role": "assistant" if index % 2 else "user", "content": text}
            for index, text in enumerate(conversation)
        ]
        switches = dict.fromkeys(_SWITCHES, thinking == "on") if thinking else {}
        return self._tokenizer.apply_chat_template(
            messages, chat_template=self._source, tokenize=False, add_generation_prompt=header, **switches
        )
