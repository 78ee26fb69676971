"""The part of a reply that is the model's answer, without its reasoning and any turn that it invents."""

import re

_REASONING_WORD = r"(?:think|thought|reason|analysis|scratch|reflect|monologue|deliberat|plan|draft)"
# A marker is known by a word in its name, as each family of models spells the rest in its own way.
_MARKER = re.compile(
    rf"""
    # This only saves time.
    (?:(?=[<◁\[]|assistant|\.\.\.d)|\A)
    (?:
      (?P<named>[<◁\[][\w:|/▁\uff5c-]{{0,24}}?{_REASONING_WORD}[\w:|/▁\uff5c-]{{0,24}}+[>▷\]])
    | (?P<opens><\|channel>|<\|channel\|>analysis|\A\s{{0,9}}+(?-i:analysis(?=[^\sa-z:]))|\AThinking\.\.\.$)
    | (?P<closes><channel\|>|<\|channel\|>(?:final|commentary)|assistant[ ]?final|^\.\.\.done[ ]thinking\.)
    | (?P<heading>^\[(?:final[ _])?(?:answer|action|move|output|response)\])
    | (?P<ends_turn>(?!\A)(?:<\|(?:im_end|eot_id|endoftext|end_of_text|user)\|>|<end_of_turn>|</s>|\[INST\]
        |(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>|<\|start\|>|<\uff5c)user))
    )
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_CLOSING_NAME = re.compile(r"/|(?<![a-z])end", re.IGNORECASE)
# A line that only the other side of the conversation would write. As the first line, it is an echo.
_NEXT_MESSAGE = re.compile(
    r"\n[ #*>]{0,6}+(?:(?:user|human|observation|environment|instruction|system)\**(?::|$)"
    r"|you are in a (?:maze|gridworld)|a strong wind from|now it is step \d)",
    re.IGNORECASE | re.MULTILINE,
)
_PLAIN_PUNCTUATION = str.maketrans("“”\u2018\u2019\uff1a\uff0c。\xa0\r", "\"\"'':,. \n", "\ufe0f\u200b")


def own_answer(reply: str) -> str:
    answer = without_reasoning(reply.strip()).strip()
    invented = _NEXT_MESSAGE.search(answer)
    return answer[: invented.start() if invented else None].translate(_PLAIN_PUNCTUATION)


def unclosed_reasoning(text: str) -> str:
    """Returns the marker that opens reasoning, if the text ends before that reasoning is closed."""
    markers = [marker for marker in _MARKER.finditer(text) if not marker["ends_turn"]]
    return markers[-1][0] if markers and not _closes(markers[-1]) and not markers[-1]["heading"] else ""


def _closes(marker: re.Match[str]) -> bool:
    return bool(marker["closes"] or (marker["named"] and _CLOSING_NAME.search(marker[0])))


def without_reasoning(reply: str) -> str:
    """A block may lack its opening marker, which many templates put in the prompt, or its closing one."""
    kept: list[str] = []
    start, is_inside = 0, False
    for marker in _MARKER.finditer(reply):
        if marker["ends_turn"]:
            if is_inside:
                continue
            return "\n".join([*kept, reply[start : marker.start()]])
        closes = _closes(marker)
        if not is_inside:
            if closes:
                kept.clear()
            else:
                kept.append(reply[start : marker.start()])
        start, is_inside = marker.end(), not (closes or marker["heading"])
    return "\n".join(kept if is_inside else [*kept, reply[start:]])
