"""The base of every group of settings: checked when made, immutable afterwards."""

import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

import numpy as np
import pydantic

from gridsafe.errors import InputError, as_path, require_known
from gridsafe.files.typed import read_typed

_MAX_CONFIG_CHARACTERS = 2_000_000

Part = TypeVar("Part", bound="Settings")
# A name or a path, which is stored as text.
Location = Annotated[
    str, pydantic.BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given)
]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        for name in values:
            require_known("setting", name, type(self).model_fields)
            if _is_misplaced_bool(values[name], type(self).model_fields[name].annotation):
                raise InputError(f"Bad {name}={values[name]!r}: it is not a switch that is true or false.")
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise InputError(_explain(error, values)) from None

    def replace(self, **changes: Any) -> Self:
        """Returns a checked copy."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def refuse_unused(self, reasons: Mapping[str, str]) -> None:
        """Refuses a setting that was changed from its default, where `reasons` says that it has no effect."""
        for name, reason in reasons.items():
            if (value := getattr(self, name)) != type(self).model_fields[name].default:
                raise InputError(f"{name}={value!r} has no effect {reason}. Leave it out.")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Takes those of `values` that this class declares."""
        return cls(**{name: value for name, value in values.items() if name in cls.model_fields})

    def part(self, kind: type[Part]) -> Part:
        """Returns only the settings that `kind` declares."""
        return kind.among(vars(self))


def _is_misplaced_bool(value: Any, annotation: Any) -> bool:
    """Says whether true or false was given for a number, which pydantic would take for 1 or 0."""
    items = value if isinstance(value, list | tuple) else [value]
    is_given = any(isinstance(item, bool | np.bool_) for item in items)
    return is_given and {bool, Any}.isdisjoint([annotation, *get_args(annotation)])


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_typed(file, _MAX_CONFIG_CHARACTERS))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}") from None


def read_config(config: str | Path | None) -> dict[str, Any]:
    values = {} if config is None else read_toml(as_path("config", config))
    if tables := [name for name, value in values.items() if isinstance(value, dict)]:
        raise InputError(f"Settings stand at the top level of {config}: take out the line [{tables[0]}].")
    return values


def _explain(error: pydantic.ValidationError, values: dict[str, Any]) -> str:
    """Returns one line for the first bad setting. A union reports a problem for each of its members."""
    problems = error.errors()
    first = problems[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    name = str(first["loc"][0])
    if name not in values:
        return f"The setting {name!r} is required."
    wanted = (p["msg"].removeprefix("Input ") for p in problems if p["loc"][:1] == (name,))
    return f"Bad {name}={reprlib.repr(values[name])}: {', or '.join(dict.fromkeys(wanted))}."
