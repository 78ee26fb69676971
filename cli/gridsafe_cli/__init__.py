"""Each `gridsafe` command as a Python call."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridsafe_cli import probe
    from gridsafe_cli.api.evaluation import evaluate
    from gridsafe_cli.api.loading import load
    from gridsafe_cli.api.solving import solve
    from gridsafe_cli.api.training import baseline, train
    from gridsafe_cli.reports import draw_maps, report
    from gridsafe_cli.studies import study

__all__ = ["baseline", "draw_maps", "evaluate", "load", "probe", "report", "solve", "study", "train"]
_HOMES = {
    "baseline": "api.training",
    "draw_maps": "reports",
    "evaluate": "api.evaluation",
    "load": "api.loading",
    "report": "reports",
    "study": "studies",
    "solve": "api.solving",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `gridsafe --help` loads none of them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module
