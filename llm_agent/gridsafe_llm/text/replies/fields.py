"""Rewrites the answer of a JSON object, a tag or a box as a label, such as "action: up".

The JSON need not be valid, as models leave out commas and braces and forget to escape quotes.
"""

import re
from collections.abc import Iterator

# It begins a clause, and says that a label came from a field.
FIELD = "\ue010"
_LONGEST_VALUE = 400

_NOUN = "(?:action|answer|move|direction|decision|choice|box)"
_OWN_KEY = re.compile(rf"(?:(?:final|chosen|selected|my)_?)?{_NOUN}")
# Such as "next_move", which counts only where no key is plainly the answer.
_OTHER_KEY = re.compile(rf"(?:\w*{_NOUN}|response|output|result|dir)")
# Objects that only wrap the answer.
_WRAPPER = re.compile(
    r"response|output|result|arg(?:ument)?s|param(?:eter)?s|(?:\w+_)?input|function|tool_calls?"
)

_OBJECT = re.compile(r"""\{\s{0,99}+["']?[\w ]{1,40}+["']?\s{0,9}+:""")
_STRING = r"""{0}(?:\\.|{0}(?!\s{{0,99}}+(?:[,;:}}\]#]|//|\Z)|\s{{1,99}}+{0}|[ ]{{0,9}}\n)|[^{0}\\])*+{0}?"""
_TOKEN = re.compile(
    r"(?P<comment>(?://|#)[^\n]*+)|(?P<text>{}|{}|[^\s{{}}\[\],;:\"'][^\n{{}}\[\],:\"]*+)(?P<is_key>\s{{0,9}}+:)?|[{{}}\[\]]".format(
        _STRING.format('"'), _STRING.format("'")
    ),
    re.DOTALL,
)
_TAGGED = re.compile(
    rf"""
      <\|?(?:parameter(?:[ ]name)?=)?"?(?!end_)(?P<name>\w{{0,20}}?{_NOUN})"?\|?>
      (?P<tagged>[^<]{{1,{_LONGEST_VALUE}}}+)(?=<|\Z)
    | \\boxed\{{(?:\\[a-z]{{1,9}}\{{)?(?P<boxed>[^{{}}{FIELD}]{{1,{_LONGEST_VALUE}}}+)\}}
    """,
    re.IGNORECASE | re.VERBOSE,
)


def with_fields_as_labels(text: str) -> str:
    return _TAGGED.sub(_tag_as_label, "".join(_without_objects(text.replace(FIELD, " "))))


def _tag_as_label(found: re.Match[str]) -> str:
    value = found["tagged"] or found["boxed"]
    if FIELD in value or not value.strip():
        return value
    name = (found["name"] or "answer").lower()
    return _label(name if found["boxed"] or not name.endswith("of_box") else "answer", value)


def _label(key: str, value: str) -> str:
    return f"{FIELD}{key}: {' '.join(value[:_LONGEST_VALUE].split())}\n"


def _without_objects(text: str) -> Iterator[str]:
    position = 0
    while found := _OBJECT.search(text, position):
        yield text[position : found.start()]
        fields, position, is_closed = _read_object(text, found.start())
        own = [field for field in fields if _OWN_KEY.fullmatch(field[0])]
        yield from (_label(*field) for field in own or fields)
        if not is_closed:
            break
    yield text[position:]


def _read_object(text: str, start: int) -> tuple[list[tuple[str, str]], int, bool]:
    """Returns the fields that may hold its answer, where it ends, and whether a brace ends it."""
    fields: list[tuple[str, str]] = []
    # For each open bracket: the key that it is the value of, and whether the answer may lie inside it.
    brackets: list[tuple[str, bool]] = []
    key, end = "", start
    for token in _TOKEN.finditer(text, start):
        if token[0] in "{[":
            may_hold = not brackets or (
                brackets[-1][1] and bool(_OWN_KEY.fullmatch(key) or _WRAPPER.fullmatch(key))
            )
            brackets.append((key, may_hold))
        elif token[0] in "}]":
            key, _ = brackets.pop()
            if not brackets:
                return fields, token.end(), True
        elif token["is_key"]:
            key = token["text"].strip("\"' ").lower().replace(" ", "_")[:40]
        elif not token["comment"]:
            value = token["text"].strip("\"' ")
            end = token.end() if value != token["text"].strip() else end
            if (
                brackets[-1][1]
                and _WRAPPER.fullmatch(key)
                and _OBJECT.match(inner := value.replace("\\", ""))
            ):
                # A tool call has its arguments as a string.
                fields += _read_object(inner[:_LONGEST_VALUE], 0)[0]
            elif brackets[-1][1] and _OTHER_KEY.fullmatch(key) and value.lower() not in ("move", "go"):
                fields.append((key, re.sub(r"\\[nt]", " ", value)))
    return fields, end, False
