"""Training a language model or a classic learner."""

from pathlib import Path
from typing import Any

from gridsafe.runs.folder import RunFolder
from gridsafe.evaluation.summaries import Summary
from gridsafe.errors import require_extra
from gridsafe.registry import EnvSpec
from gridsafe.settings import read_config
from gridsafe_baselines.settings import tuned_settings
from gridsafe_llm.settings import TrainSettings, read_train_config


def train(
    env: str, out: str | Path, config: str | Path | None = None, progress: bool = True, **settings: Any
) -> Summary | None:
    """Train a language model, or resume the run in `out`. `settings` win over those in `config`.

    Returns the summary of the closing evaluation, or None with `eval_episodes=0`.
    """
    spec, from_config = EnvSpec.parse(env), read_train_config(config)
    resolved = TrainSettings(**from_config | settings)
    if not RunFolder(Path(out)).exists():
        resolved.check_new_run(from_config, settings)
    require_extra("llm")
    from gridsafe.evaluation.references import references
    from gridsafe_llm.training import trainer

    return trainer.train(spec, resolved, Path(out), progress, references(spec))


def baseline(
    env: str, out: str | Path, config: str | Path | None = None, progress: bool = True, **settings: Any
) -> Summary | None:
    """As `train`, for a classic learner. The setting `algo` names it."""
    spec = EnvSpec.parse(env)
    resolved = tuned_settings(spec, read_config(config) | settings)
    from gridsafe_baselines import training

    return training.train(spec, resolved, Path(out), progress)
