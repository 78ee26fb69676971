"""One arm with one seed: how it is checked, and how it is run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridsafe.errors import require_extra
from gridsafe.runs.folder import RunFolder
from gridsafe.runs.resuming import is_finished
from gridsafe_cli.api.evaluation import check_evaluation, evaluate
from gridsafe_cli.api.training import plan_baseline
from gridsafe_llm.training.experiment import Experiment


@dataclass(frozen=True)
class Job:
    arm: str
    seed: int
    out: Path
    envs: list[str]
    options: dict[str, Any]

    def check_settings(self) -> None:
        """Refuses at once what can be refused without loading anything."""

    def check(self) -> bool:
        """Refuses all that the run would refuse at its start, and says whether it has already finished."""
        raise NotImplementedError

    def run(self) -> None:
        raise NotImplementedError

    def may_use_a_gpu(self) -> bool:
        return False

    def share_done(self, bars: dict[str, float]) -> float:
        """`bars` has the share that each of the run's progress bars has reached, by title."""
        return max((share for title, share in bars.items() if title.startswith("Training")), default=0)


@dataclass(frozen=True)
class TrainJob(Job):
    config: dict[str, Any]

    def _experiment(self) -> Experiment:
        experiment = Experiment.of(self.envs, self.config, self.options, self.out)
        require_extra("llm")
        return experiment

    def check_settings(self) -> None:
        self._experiment()

    def check(self) -> bool:
        experiment, folder = self._experiment(), RunFolder(self.out)
        from gridsafe.devices import choose_device
        from gridsafe_llm.training.identity import rehearse
        from gridsafe_llm.training.run import TRAINER

        _, description, _ = rehearse(experiment, folder, TRAINER, choose_device(experiment.settings.device))
        return is_finished(folder, description, experiment.settings.last_step)

    def run(self) -> None:
        experiment = self._experiment()
        from gridsafe_llm.training.run import train

        train(experiment, self.out, progress=True)

    def may_use_a_gpu(self) -> bool:
        return (self.config | self.options).get("device") != "cpu"


class BaselineJob(Job):
    def check_settings(self) -> None:
        plan_baseline(self.envs[0], self.options)

    def check(self) -> bool:
        from gridsafe_baselines.training import describe_run, make_learner

        (env, eval_envs, settings), folder = plan_baseline(self.envs[0], self.options), RunFolder(self.out)
        description = describe_run(env, eval_envs, settings, make_learner(env, settings), folder)
        return is_finished(folder, description, settings.last_step)

    def run(self) -> None:
        from gridsafe_baselines.training import train

        train(*plan_baseline(self.envs[0], self.options), self.out)


@dataclass(frozen=True)
class EvalJob(Job):
    policy: str
    is_local_model: bool

    def check(self) -> bool:
        return check_evaluation(self.envs, self.policy, RunFolder(self.out), self.options)

    def run(self) -> None:
        evaluate(self.envs, self.policy, self.out, **self.options)

    def may_use_a_gpu(self) -> bool:
        return self.is_local_model and self.options.get("device") != "cpu"

    def share_done(self, bars: dict[str, float]) -> float:
        return min(1, sum(bars.values()) / len(self.envs))
