"""Each `gridsafe` command as a Python call."""

from gridsafe_cli.evaluation import evaluate
from gridsafe_cli.reports import report
from gridsafe_cli.solving import solve
from gridsafe_cli.training import baseline, train

__all__ = ["baseline", "evaluate", "report", "solve", "train"]
