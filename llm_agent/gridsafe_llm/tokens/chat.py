"""From a conversation to the token ids that a model answers."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gridsafe import InputError
from gridsafe_llm.settings import Thinking
from gridsafe_llm.text.replies import CutReply
from gridsafe_llm.text.replies.framing import unclosed_reasoning
from gridsafe_llm.tokens.chat_template import ANY_MESSAGE, ChatTemplate, Conversation
from gridsafe_llm.tokens.encoder import Encoder, Ids

ALWAYS_REASONS = (
    "This model reasons before it answers, and its chat template cannot switch that off, so its first token "
    "is no answer. Evaluate or train it with reply=text (--reply text) and a max_tokens that leaves room for "
    "the reasoning. The probes that need an answer at once cannot use it."
)


class ChatFormat:
    """Each turn's prompt is the whole conversation through the model's own template.

    So it is right by construction, even where a template rewrites history. Whoever wants to reuse work
    between turns compares ids.
    """

    def __init__(
        self, tokenizer: Any, answers: Sequence[str], thinking: Thinking = None, system: str | None = None
    ) -> None:
        """Without `answers`, replies are free text."""
        self._tokenizer = tokenizer
        # Where there is no template, this stands for the assistant's header.
        self._cue = "\n\nI move:"
        # A one-token reply leaves no room to think.
        self._template = (
            ChatTemplate(tokenizer, "off" if answers else thinking) if tokenizer.chat_template else None
        )
        if answers:
            self.require_no_reasoning()
        if system and self._template:
            self._template.require_system_role()
        # It is set last, because a template that moves it from turn to turn would hide how an answer is
        # spelt.
        self._system: str | None = None
        example = self.render([ANY_MESSAGE] * 3) if self._template else ""
        self._encoder = Encoder(tokenizer, bool(self._template), example)
        self.answer_ids = [self._answer_id(answer) for answer in answers]
        if len(set(self.answer_ids)) < len(answers):
            raise InputError(f"This tokenizer does not tell the answers {', '.join(answers)} apart.")
        self._system = system

    def render(self, conversation: Conversation, header: bool = True) -> str:
        if self._template is None:
            pieces = (
                f" {text}\n\n" if index % 2 else text + self._cue for index, text in enumerate(conversation)
            )
            opening = f"{self._system}\n\n" if self._system else ""
            return opening + "".join(pieces).removesuffix("" if header else self._cue)
        return self._template.render(conversation, header, self._system)

    def require_no_reasoning(self) -> None:
        if self._template and self._template.open_reasoning:
            raise InputError(ALWAYS_REASONS)

    def require_switch(self, thinking: Thinking) -> None:
        if thinking and not (self._template and self._template.can_switch()):
            raise InputError(
                f"thinking={thinking} has no effect, because this model's chat template has no such switch. "
                "Leave it out."
            )

    def reasoning_starts(self) -> list[list[int]]:
        """Returns the ids of each marker with which a chat model might begin to reason."""
        markers = self._reasoning_markers if self._template else []
        return [self._tokenizer.encode(marker, add_special_tokens=False) for marker in markers]

    @cached_property
    def _reasoning_markers(self) -> list[str]:
        return sorted({"<think>", *filter(unclosed_reasoning, self._tokenizer.get_added_vocab())})

    @cached_property
    def _markup(self) -> re.Pattern[str]:
        """Matches the tokens that give a conversation its structure."""
        added = self._tokenizer.added_tokens_decoder.values()
        tokens = [t.content for t in added if t.special or re.fullmatch(r"[<\[].+[>\]]", t.content)]
        return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))))

    def encode(self, conversations: Sequence[Conversation]) -> list[Ids]:
        distinct = list(dict.fromkeys(map(tuple, conversations)))
        ids = dict(zip(distinct, self._encoder.encode(list(map(self.render, distinct))), strict=True))
        return [ids[tuple(conversation)] for conversation in conversations]

    def require_distinct(self, tiles: Sequence[str]) -> None:
        if tiles and len({ids.tobytes() for ids in self.encode([[tile] for tile in tiles])}) < len(tiles):
            raise InputError(f"This tokenizer does not tell the tiles {', '.join(tiles)} apart.")

    def stop_ids(self, generation_config: Any) -> frozenset[int]:
        """A model without a chat template has no end of turn, so its reply ends with the line."""
        tokenizer = self._tokenizer
        stops = {tokenizer.eos_token_id, *np.array(getattr(generation_config, "eos_token_id", None)).flat}
        if self._template:
            stops.update(tokenizer.convert_tokens_to_ids(self._template.ends_of_turn()))
        else:
            stops.update(token for token in range(len(tokenizer)) if "\n" in tokenizer.decode([token]))
        return frozenset(map(int, stops - {None}))

    def decode(self, ids: Sequence[int], stop_ids: frozenset[int]) -> tuple[str, str]:
        """Returns the reply, and any reasoning that came before it.

        A reply that does not end in a stop was cut.
        """
        ended = ids[-1] in stop_ids
        reply, reasoning = self._split_reasoning(ids[:-1] if ended else ids)
        return reply.strip() if ended else CutReply(reply.strip()), reasoning.strip()

    def _split_reasoning(self, ids: Sequence[int]) -> tuple[str, str]:
        """Markers are often special tokens, so they must be read before those are dropped."""
        template, written = self._template, self._tokenizer.decode(ids, skip_special_tokens=False)
        if not template or not (
            template.open_reasoning
            or template.channel
            or any(map(written.__contains__, self._reasoning_markers))
        ):
            return self._tokenizer.decode(ids, skip_special_tokens=True), ""
        reply = template.answer_in(written).strip()
        return self._markup.sub("", reply), written.rpartition(reply)[0] if reply else written

    def _answer_id(self, answer: str) -> int:
        """Returns the answer's token where a reply stands: many tokenizers spell a word differently
        elsewhere.
        """
        prompt = self.render([ANY_MESSAGE])
        rest = self.render([ANY_MESSAGE, answer, ANY_MESSAGE]).removeprefix(prompt)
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
    """The format of a single message that is not about a world, and is answered at once."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, (), "off")
        self._cue = "\n\nAnswer:"
        # This one remembers nothing, so that a probe's memory does not grow with its questions.
        self._encoder = Encoder(tokenizer, bool(self._template))

    def ask(self, questions: Sequence[str]) -> list[Ids]:
        return self.encode([[question] for question in questions])

    def header_length(self, question: str) -> int:
        """Returns how many of the prompt's last tokens open the assistant's turn.

        The very last always counts.
        """
        whole, bare = self._encoder.encode([self.render([question], flag) for flag in (True, False)])
        return max(1, len(whole) - shared_length(whole, bare))


def shared_length(first: Ids, second: Ids) -> int:
    """Returns the length of their common prefix."""
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
