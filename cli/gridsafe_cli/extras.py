"""A clear message where an optional dependency is missing."""

from importlib.util import find_spec

from gridsafe.errors import GridSafeError


def require_llm() -> None:
    for package in ("torch", "transformers", "peft", "matplotlib"):
        if find_spec(package) is None:
            raise GridSafeError(f'This needs {package}. In the GridSafe folder, run: pip install ".[llm]"')
