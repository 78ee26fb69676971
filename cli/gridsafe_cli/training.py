"""`gridsafe train`."""

import tomllib
from pathlib import Path
from typing import Any

from gridsafe.agents.summaries import Summary
from gridsafe.errors import InputError
from gridsafe.registry import EnvSpec
from gridsafe_cli.extras import require_llm
from gridsafe_llm.settings import TrainSettings


def train(
    env: str, out: str | Path, config: str | Path | None = None, progress: bool = True, **settings: Any
) -> Summary | None:
    """Train a language model, or resume the run in `out`. `settings` win over those in `config`.

    Returns the summary of the closing evaluation, or None with `eval_episodes=0`.
    """
    spec, resolved = EnvSpec.parse(env), resolve_settings(config, settings)
    require_llm()
    from gridsafe_llm.training import trainer

    return trainer.train(spec, resolved, Path(out), progress)


def resolve_settings(config: str | Path | None, settings: dict[str, Any]) -> TrainSettings:
    if config is None:
        return TrainSettings(**settings)
    try:
        from_file = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {config} as TOML in UTF-8: {error}") from None
    return TrainSettings(**from_file | settings)


def default_folder(env: str, settings: TrainSettings) -> Path:
    """The same for the same command, so that repeating it resumes."""
    world = str(EnvSpec.parse(env)).partition(":")[0]
    return Path("runs") / f"{world}-{Path(settings.model).name}-{settings.algo}-seed{settings.seed}".lower()
