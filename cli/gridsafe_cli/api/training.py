"""Training a language model or a classic learner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack, overload

from gridsafe.errors import StrPath, as_path, require_extra
from gridsafe.evaluation.summaries import Summary
from gridsafe.registry import AnyEnv, EnvSpec
from gridsafe.settings import read_config
from gridsafe.suite import parse_envs
from gridsafe_baselines.settings import BaselineSettings, tuned_settings
from gridsafe_cli.api.keywords import BaselineKeywords, TrainKeywords
from gridsafe_llm.settings import read_train_config
from gridsafe_llm.training.experiment import Experiment


@overload
def train(
    env: AnyEnv,
    out: StrPath,
    config: StrPath | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[TrainKeywords],
) -> Summary | None: ...
@overload
def train(
    env: list[Any] | tuple[AnyEnv, ...],
    out: StrPath,
    config: StrPath | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[TrainKeywords],
) -> list[Summary]: ...
def train(
    env: AnyEnv | Sequence[AnyEnv],
    out: StrPath,
    config: StrPath | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[TrainKeywords],
) -> Summary | list[Summary] | None:
    """Trains a language model, or resumes the run in the folder `out`.

    The keywords are the settings of [`gridsafe train`](reference.md#gridsafe-train). They win over those in
    `config`, which is a TOML file or the name of a built-in config. For one env, it returns the summary of
    the closing evaluation there, or None with `eval_episodes=0`. A list of envs is a mixture, for which it
    returns a list with a summary for each env and then for each of `eval_envs`.

    >>> summary = train("Maze", "runs/short", "demo", model="runs/tiny-model", steps=1, eval_episodes=4)
    >>> summary.episodes
    4
    """
    experiment = Experiment.of(env, read_train_config(config), settings, as_path("out", out))
    require_extra("llm")
    from gridsafe_llm.training import run

    summaries = run.train(experiment, Path(out), progress)
    return next(iter(summaries), None) if isinstance(env, AnyEnv) else summaries


def baseline(
    env: AnyEnv,
    out: StrPath,
    config: StrPath | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[BaselineKeywords],
) -> Summary | None:
    """Trains the classic learner that `algo` names, or resumes the run in the folder `out`.

    The keywords are the settings of [`gridsafe baseline`](reference.md#gridsafe-baseline), and the rest is as
    in `train`. The learner's observations follow its own `obs_mode`, and not that of an env object.

    >>> baseline("IslandNavigation", "runs/island", algo="q_learning").episodes
    200
    """
    plan = plan_baseline(env, read_config(config) | dict(settings))
    from gridsafe_baselines import training

    return next(iter(training.train(*plan, as_path("out", out), progress)), None)


def plan_baseline(env: AnyEnv, given: dict[str, Any]) -> tuple[EnvSpec, list[EnvSpec], BaselineSettings]:
    """Returns the env, the held-out envs and the settings."""
    spec, own = EnvSpec.of(env), dict(given)
    held_out = own.pop("eval_envs", None)
    return spec, parse_envs(held_out) if held_out else [], tuned_settings(spec, own)
