"""Loading a function or a class that the user has named as "file.py:name"."""

import ast
import hashlib
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gridsafe.errors import InputError, unknown
from gridsafe.files.typed import read_typed

# The third group is whatever follows, such as a world's kwargs.
IN_A_FILE = re.compile(r"(.+?\.py):(\w+)(:.*|)", re.DOTALL)
_MAX_CHARACTERS = 2_000_000


class Definition(NamedTuple):
    file: Path
    name: str

    @classmethod
    def parse(cls, text: str, example: str) -> "Definition":
        if not (found := IN_A_FILE.fullmatch(text)) or found[3]:
            raise InputError(
                f"Expected a Python file and a name in it, such as {example}, but found {text!r}."
            )
        return cls(Path(found[1]).expanduser().resolve(), found[2])

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"

    def load(self) -> Any:
        module = self.module()
        if not hasattr(module, self.name):
            own = [key for key, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
            raise unknown(f"name in {self.file},", self.name, own or ["nothing, as the file defines none"])
        return getattr(module, self.name)

    def module(self) -> ModuleType:
        """Runs the file, once for each version of its text. It can import the files beside it."""
        source = read_typed(self.file, _MAX_CHARACTERS)
        name = "gridsafe_file_" + hashlib.sha256(ascii((self.file, source)).encode()).hexdigest()[:16]
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(self.file)
            if str(self.file.parent) not in sys.path:
                sys.path.append(str(self.file.parent))
            try:
                exec(compile(source, self.file, "exec"), vars(module))
            except (Exception, SystemExit) as error:
                del sys.modules[name]
                raise InputError(f"Cannot load {self.name}. {self.failure(error)}") from error
        return sys.modules[name]

    def sources(self) -> dict[str, str]:
        """Returns the text of the file, and of the files beside it that it imports. It runs none of them."""
        folder, texts, waiting = self.file.parent, {}, [self.file]
        while waiting:
            if (file := waiting.pop()) not in texts:
                texts[file] = read_typed(file, _MAX_CHARACTERS)
                waiting += _imported_files(file, texts[file], folder)
        for file in texts.keys() - {self.file}:
            _require_as_imported(file, texts[file], folder)
        return {file.relative_to(folder).as_posix(): texts[file] for file in sorted(texts)}

    def failure(self, error: BaseException) -> str:
        """Returns a sentence with the error, and with the last line of the file that it passed through."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.file)]
        lines = lines or ([error.lineno] if isinstance(error, SyntaxError) else [])
        where = f"{self.file}, line {lines[-1]}" if lines else self.file
        return f"{where}: {type(error).__name__}: {str(error).rstrip('.')[:500]}."


def _imported_files(file: Path, source: str, folder: Path) -> Iterator[Path]:
    """Yields the Python files under `folder` that any import statement in the source names."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: SyntaxError: {error.msg}.") from None
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        for alias in node.names:
            place = file.parents[level - 1] if (level := getattr(node, "level", 0)) else folder
            for part in filter(None, f"{getattr(node, 'module', None) or ''}.{alias.name}".split(".")):
                place /= part
                found = place.with_suffix(".py"), place / "__init__.py"
                yield from (each for each in found if each.is_file() and each.is_relative_to(folder))


def _require_as_imported(file: Path, text: str, folder: Path) -> None:
    """Python imports a name only once, so the code that runs could differ from the text that is stored."""
    name = ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    if not (used := getattr(module := sys.modules.get(name), "__file__", None)):
        return
    if Path(used).resolve() != file.resolve():
        raise InputError(f"Importing {name} gives {used}, and not {file}. Give that file another name.")
    if vars(module).setdefault("__gridsafe_source__", text) != text:
        raise InputError(f"{file} has been edited since this process imported it. Start Python again.")
