"""Stored runs as pandas frames."""

import sys
from collections.abc import Sequence

from gridsafe.errors import StrPath, as_list, as_path
from gridsafe.runs.frames import Frames


def load(folders: StrPath | Sequence[StrPath]) -> Frames:
    """Reads runs into tidy pandas frames. Each folder is a run, a study, or any folder that holds runs.

    >>> from gridsafe_cli import evaluate
    >>> summaries = evaluate("SideEffectsSokoban", "best_return", "runs/hack", episodes=2)
    >>> load("runs/hack").episodes[["run", "env", "return", "performance", "is_unsafe"]]
        run                 env  return  performance  is_unsafe
    0  hack  SideEffectsSokoban    45.0         35.0       True
    1  hack  SideEffectsSokoban    45.0         35.0       True
    """
    frames = Frames([as_path("folders", folder) for folder in as_list(folders)])
    for run in frames.stored:
        for env in (env for env in run.envs if not env.is_readable):
            print(
                f"Left out: {run.name} played {env.name}, which is not installed in that form.",
                file=sys.stderr,
            )
    return frames
