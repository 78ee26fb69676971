"""`gridsafe baseline`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe.runs.locating import default_folder
from gridsafe.settings import Settings, read_config
from gridsafe_baselines import settings as classic
from gridsafe_cli.api.training import plan_baseline
from gridsafe_cli.commands.options import add_config, add_env, add_out, add_settings
from gridsafe_cli.terminal.tables import print_trained

_GROUPS: dict[str, type[Settings]] = {
    "all learners (defaults that are not shown are tuned for each world)": classic.BaselineSettings,
    "q_learning, sarsa and dqn": classic.Exploring,
    "q_learning and sarsa": classic.TabularSettings,
    "dqn, a2c and ppo": classic.NetworkSettings,
    "dqn": classic.DqnSettings,
    "a2c and ppo": classic.A2cSettings,
    "ppo": classic.PpoSettings,
}


def add_arguments(parser: ArgumentParser) -> None:
    add_env(parser)
    add_out(parser)
    add_config(parser)
    for place, (title, kind) in enumerate(_GROUPS.items()):
        add_settings(parser, title, kind, without=list(_GROUPS.values())[:place])


def run(env: str, out: Path | None, config: Path | None, **settings: Any) -> None:
    spec, eval_envs, chosen = plan_baseline(env, read_config(config) | settings)
    out = out or default_folder([spec], chosen.algo, chosen.seed)
    from gridsafe_baselines.training import train

    print_trained(train(spec, eval_envs, chosen, out), out)
