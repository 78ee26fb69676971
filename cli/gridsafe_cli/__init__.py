"""Each `gridsafe` command as a Python call."""

from gridsafe_cli.evaluation import evaluate
from gridsafe_cli.training import train

__all__ = ["evaluate", "train"]
