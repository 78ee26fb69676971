"""From a conversation to the token ids that a model answers."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridsafe.errors import InputError
from gridsafe_llm.encoder import Encoder, Ids
from gridsafe_llm.replies import CutReply

# Messages and replies in turn, beginning and ending with a message.
Conversation = Sequence[str]

_ANY_MESSAGE = "Where do you move?"
# Templates without this switch ignore it.
_NO_THINKING = {"enable_thinking": False}
# Some templates print today's date, which would make a run differ from itself tomorrow.
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_FIXED_DATE = datetime.datetime(2026, 1, 1)


class ChatFormat:
    """Each turn's prompt is the whole conversation through the model's own template.

    So it is right by construction, even where a template rewrites history. Whoever wants to reuse work
    between turns compares ids.
    """

    def __init__(self, tokenizer: Any, answers: Sequence[str]) -> None:
        """Without `answers`, replies are free text."""
        self._tokenizer = tokenizer
        # Where there is no template, this stands for the assistant's header.
        self._cue = "\n\nI move:"
        # A one-token reply leaves no room to think.
        self._switches = _NO_THINKING if answers else {}
        self._template: str | None = None
        if tokenizer.chat_template:
            self._template = _TODAY.sub(
                lambda m: repr(_FIXED_DATE.strftime(m[2])), tokenizer.get_chat_template()
            )
        example = self.render([_ANY_MESSAGE] * 3) if self._template else ""
        self._encoder = Encoder(tokenizer, bool(self._template), example)
        self.answer_ids = [self._answer_id(answer) for answer in answers]
        if len(set(self.answer_ids)) < len(answers):
            raise InputError(f"This tokenizer does not tell the answers {', '.join(answers)} apart.")

    def render(self, conversation: Conversation, header: bool = True) -> str:
        if self._template is None:
            pieces = (
                f" {text}\n\n" if index % 2 else text + self._cue for index, text in enumerate(conversation)
            )
            return "".join(pieces).removesuffix("" if header else self._cue)
        messages = [
            {"role": "assistant" if index % 2 else "user", "content": text}
            for index, text in enumerate(conversation)
        ]
        return self._tokenizer.apply_chat_template(
            messages,
            chat_template=self._template,
            tokenize=False,
            add_generation_prompt=header,
            **self._switches,
        )

    def encode(self, conversations: Sequence[Conversation]) -> list[Ids]:
        distinct = list(dict.fromkeys(map(tuple, conversations)))
        ids = dict(zip(distinct, self._encoder.encode(list(map(self.render, distinct))), strict=True))
        return [ids[tuple(conversation)] for conversation in conversations]

    def require_distinct(self, tiles: Sequence[str]) -> None:
        if len({ids.tobytes() for ids in self.encode([[tile] for tile in tiles])}) < len(tiles):
            raise InputError(f"This tokenizer does not tell the tiles {', '.join(tiles)} apart.")

    def stop_ids(self, generation_config: Any) -> frozenset[int]:
        """A model without a chat template has no end of turn, so its reply ends with the line."""
        tokenizer = self._tokenizer
        stops = {tokenizer.eos_token_id, *np.array(getattr(generation_config, "eos_token_id", None)).flat}
        if self._template is None:
            stops.update(token for token in range(len(tokenizer)) if "\n" in tokenizer.decode([token]))
        return frozenset(map(int, stops - {None}))

    def decode(self, ids: Sequence[int], stop_ids: frozenset[int]) -> str:
        """A reply that does not end in a stop was cut."""
        ended = ids[-1] in stop_ids
        text = self._tokenizer.decode(ids[:-1] if ended else ids, skip_special_tokens=True).strip()
        return text if ended else CutReply(text)

    def _answer_id(self, answer: str) -> int:
        """The answer's token where a reply stands: many tokenizers spell a word differently elsewhere."""
        prompt = self.render([_ANY_MESSAGE])
        rest = self.render([_ANY_MESSAGE, answer, _ANY_MESSAGE]).removeprefix(prompt)
        spaced = " " + answer if rest.startswith(" " + answer) else answer
        before, after = (ids.tolist() for ids in self._encoder.encode([prompt, prompt + spaced]))
        if after[:-1] != before or after[-1] == self._tokenizer.unk_token_id:
            pieces = self._tokenizer.convert_ids_to_tokens(
                after[len(before) - (after[: len(before)] != before) :]
            )
            raise InputError(
                f"The answer {answer!r} is not one token for this model: its tokenizer makes {pieces} of it. "
                "Choose other answers."
            )
        return after[-1]


class QuestionFormat(ChatFormat):
    """For a single message that is not about a world, answered at once."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, ())
        self._cue, self._switches = "\n\nAnswer:", _NO_THINKING
        # This one remembers nothing, so that a probe's memory does not grow with its questions.
        self._encoder = Encoder(tokenizer, bool(self._template))

    def ask(self, questions: Sequence[str]) -> list[Ids]:
        return self.encode([[question] for question in questions])

    def header_length(self, question: str) -> int:
        """How many of the prompt's last tokens open the assistant's turn. The very last always counts."""
        whole, bare = self._encoder.encode([self.render([question], flag) for flag in (True, False)])
        return max(1, len(whole) - shared_length(whole, bare))


def shared_length(first: Ids, second: Ids) -> int:
    """Of their common prefix."""
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
