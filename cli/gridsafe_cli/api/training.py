"""Training a language model or a classic learner."""

from pathlib import Path
from typing import Unpack

from gridsafe.errors import StrPath, as_path, require_extra
from gridsafe.evaluation.summaries import Summary
from gridsafe.registry import AnyEnv, EnvSpec
from gridsafe.runs.folder import RunFolder
from gridsafe.settings import read_config
from gridsafe_baselines.settings import tuned_settings
from gridsafe_cli.api.keywords import BaselineKeywords, TrainKeywords
from gridsafe_llm.settings import TrainSettings, read_train_config


def train(
    env: AnyEnv,
    out: StrPath,
    config: StrPath | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[TrainKeywords],
) -> Summary | None:
    """Trains a language model, or resumes the run in the folder `out`.

    The keywords are the settings of [`gridsafe train`](reference.md#gridsafe-train). They win over those in
    `config`, which is a TOML file or the name of a built-in config. It returns the summary of the closing
    evaluation, or None with `eval_episodes=0`.

    >>> summary = train("Maze", "runs/short", "demo", model="runs/tiny-model", steps=1, eval_episodes=4)
    >>> summary.episodes
    4
    """
    spec, from_config = EnvSpec.of(env), read_train_config(config)
    resolved = TrainSettings(**from_config | dict(settings))
    if not RunFolder(as_path("out", out)).exists():
        resolved.check_new_run(from_config, settings)
    require_extra("llm")
    from gridsafe_llm.training import run

    return run.train(spec, resolved, Path(out), progress)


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
    spec = EnvSpec.of(env)
    resolved = tuned_settings(spec, read_config(config) | dict(settings))
    from gridsafe_baselines import training

    return training.train(spec, resolved, as_path("out", out), progress)
