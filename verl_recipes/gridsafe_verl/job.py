"""The run that this process works for. Every process reads it from the run folder."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

from gridsafe import EnvSpec
from gridsafe.runs.folder import RunFolder
from gridsafe_llm.settings import TrainSettings

RUN_VARIABLE = "GRIDSAFE_VERL_RUN"


class Job(NamedTuple):
    env: EnvSpec
    settings: TrainSettings
    out: Path


@functools.cache
def current_job() -> Job:
    out = Path(os.environ[RUN_VARIABLE])
    manifest = RunFolder(out).read()
    return Job(EnvSpec.stored(manifest["env"]), TrainSettings(**manifest["settings"]), out)
