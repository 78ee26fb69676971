"""Loading a function or a class that the user has named as "file.py:name"."""

import hashlib
import modulefinder
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gridsafe.errors import InputError, unknown
from gridsafe.files.typed import read_typed

# The third group is whatever follows, such as a world's kwargs.
IN_A_FILE = re.compile(r"([^=]+?\.py):(\w+)(:.*|)", re.DOTALL)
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
        finder = modulefinder.ModuleFinder([str(folder := self.file.parent)])
        finder.run_script(str(self.file))
        files = {
            name: Path(file) for name, each in finder.modules.items() if (file := vars(each)["__file__"])
        }
        for name, file in files.items():
            used = getattr(sys.modules.get(name), "__file__", None)
            if used and name != "__main__" and Path(used).resolve() != file.resolve():
                raise InputError(
                    f"{self.file} imports {name}, and gets {used} in place of {file}. Rename that."
                )
        return {
            file.relative_to(folder).as_posix(): read_typed(file, _MAX_CHARACTERS)
            for file in sorted(files.values())
            if file.suffix == ".py"
        }

    def failure(self, error: BaseException) -> str:
        """Returns a sentence with the error, and with the last line of the file that it passed through."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.file)]
        lines = lines or ([error.lineno] if isinstance(error, SyntaxError) else [])
        where = f"{self.file}, line {lines[-1]}" if lines else self.file
        return f"{where}: {type(error).__name__}: {str(error).rstrip('.')[:500]}."
