"""The run that this process works for. Every process reads it from the run folder."""

import functools
import json
import os
from pathlib import Path
from typing import NamedTuple

from gridsafe.registry import add_worlds
from gridsafe.runs.folder import RunFolder
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.experiment import Experiment

RUN_VARIABLE = "GRIDSAFE_VERL_RUN"
# The launcher names the user's own worlds here, because a run folder must never decide what is imported.
WORLDS_VARIABLE = "GRIDSAFE_VERL_WORLDS"


class Job(NamedTuple):
    experiment: Experiment
    out: Path

    @property
    def settings(self) -> TrainSettings:
        return self.experiment.settings


@functools.cache
def current_job() -> Job:
    add_worlds(json.loads(os.environ.get(WORLDS_VARIABLE, "{}")))
    out = Path(os.environ[RUN_VARIABLE])
    return Job(Experiment.stored(RunFolder(out).read()), out)
