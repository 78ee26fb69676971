"""A hash of code together with every value that it can reach, so that an edit anywhere is noticed."""

import dis
import enum
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gridsafe.engine import is_built_in

_LIBRARIES = {*sys.stdlib_module_names, "numba", "numpy", "scipy"}
# What these give depends on their arguments alone, or on chance.
_SELF_CONTAINED = {"collections", "itertools", "json", "math", "random", "re", "string", "zlib"}
_READS_OUTSIDE = {"__import__", "eval", "exec", "getattr", "globals", "input", "open", "vars"}
_PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, enum.Enum, np.dtype)


class Fingerprint:
    """Follows functions through their globals, closures and defaults, and modules through the names used."""

    def __init__(self, root: Any, lasting: bool = False, only_if_complete: bool = False) -> None:
        """A `lasting` one stays the same with another release of Python or of GridSafe."""
        self._lasting, self._only_if_complete = lasting, only_if_complete
        self._seen: dict[tuple[int, int], Any] = {}
        # Of the functions that were followed.
        self.files: set[Path] = set()
        # The full names of the libraries' modules and functions that were reached.
        self.library_names: set[str] = set()
        # False where something was met whose contents cannot be known, such as a client or a file.
        self.is_complete = True
        self.digest = hashlib.sha256(ascii(self._describe(root, ())).encode()).hexdigest()[:16]

    def _describe(self, value: Any, names: tuple[str, ...]) -> Any:
        """`names` are the attributes that the code which holds this value may read."""
        if self._only_if_complete and not self.is_complete:
            return None
        # Numba's compiled function stands for its source.
        value = value.py_func if type(value).__name__ == "CPUDispatcher" else value
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, re.Pattern):
            return value.pattern
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, tuple):
            return [self._describe(item, names) for item in value]
        if (key := (id(value), 0 if isinstance(value, FunctionType) else hash(names))) in self._seen:
            return list(self._seen).index(key)
        self._seen[key] = value
        if isinstance(value, np.ndarray):
            return self._describe_array(value)
        if isinstance(value, list | dict):
            return self._describe(tuple(value.items() if isinstance(value, dict) else value), names)
        if isinstance(value, set | frozenset):
            return sorted(ascii(self._describe(item, names)) for item in value)
        if isinstance(value, functools.partial):
            return self._describe((value.func, value.args, value.keywords), names)
        return self._describe_definition(value, names)

    def _describe_array(self, array: np.ndarray) -> Any:
        if array.dtype.names:
            # Field by field, as the padding between them may hold anything.
            return [(name, self._describe_array(array[name])) for name in array.dtype.names]
        if array.dtype.hasobject:
            return self._describe(array.tolist(), ())
        return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()

    def _describe_definition(self, value: Any, names: tuple[str, ...]) -> Any:
        is_module = isinstance(value, ModuleType)
        home = (value.__name__ if is_module else getattr(value, "__module__", None)) or type(value).__module__
        name = home if is_module else f"{home}.{getattr(value, '__name__', type(value).__name__)}"
        if home.partition(".")[0] in _LIBRARIES and not isinstance(value, SimpleNamespace):
            self.library_names.add(name)
            is_code = is_module or isinstance(value, type | FunctionType) or inspect.isbuiltin(value)
            self.is_complete &= is_code and home in _SELF_CONTAINED
            if is_module:
                self.library_names.update(f"{home}.{each}" for each in names if each in vars(value))
            return None if self._lasting else name
        if isinstance(value, FunctionType):
            return name.rpartition(".")[2] if self._lasting and is_built_in(value) else self._follow(value)
        self.is_complete = False
        held = dir(value) if isinstance(value, type) else getattr(value, "__dict__", ())
        return [(each, self._describe(getattr(value, each), names)) for each in names if each in held]

    def _follow(self, function: FunctionType) -> Any:
        codes = list(_nested(function.__code__))
        names = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        read = dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        self.is_complete &= _READS_OUTSIDE.isdisjoint(read) and all(s.opname != "IMPORT_NAME" for s in steps)
        if has_file := (file := Path(function.__code__.co_filename)).is_file():
            self.files.add(file)
        body: Any = inspect.getsource(function) if self._lasting and has_file else None
        body = body or [
            (code.co_code, code.co_names, tuple(c for c in code.co_consts if not isinstance(c, CodeType)))
            for code in codes
        ]
        closure = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        reached = [function.__globals__.get(name) for name in read]
        held = function.__defaults__, function.__kwdefaults__, vars(function)
        return self._describe((body, closure, reached, held), names)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
