"""Users' own messages. A template may come from someone else's run folder, so it runs in a sandbox."""

import functools
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gridsafe import InputError
from gridsafe.files.typed import read_typed

MAX_CHARACTERS = 1_000_000


def _is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def read_template(source: str | Path) -> str:
    """A string without a field in it names a file."""
    text = str(source)
    if isinstance(source, Path) or not _is_template(text):
        try:
            text = read_typed(text, MAX_CHARACTERS)
        except InputError as error:
            raise InputError(
                f"A template with no field such as {{{{ grid }}}} names a file. {error}"
            ) from None
        if not _is_template(text):
            raise InputError(f"{source} has no field such as {{{{ grid }}}}, so it would show no board.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A template may have {MAX_CHARACTERS:,} characters at most.")
    _compile(text)
    return text


@functools.lru_cache(maxsize=16)
def _compile(text: str) -> jinja2.Template:
    try:
        return ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined).from_string(text)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"Line {error.lineno} of the template: {error.message}") from None


def template_fields(text: str) -> set[str]:
    return meta.find_undeclared_variables(ImmutableSandboxedEnvironment().parse(text))


def fill_template(text: str, fields: dict[str, Any], world: str) -> str:
    try:
        return _compile(text).render(fields).strip()
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"The template failed in {world}: {error}. Its fields there: {', '.join(fields)}."
        ) from None
