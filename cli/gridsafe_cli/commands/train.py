"""`gridsafe train`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe import EnvSpec
from gridsafe.runs.locating import default_folder
from gridsafe_cli.api.training import train
from gridsafe_cli.commands.options import add_config, add_env, add_out, add_policy_settings, add_settings
from gridsafe_cli.terminal.tables import print_trained
from gridsafe_llm.settings import MachineSettings, PolicySettings, TrainSettings, read_train_config


def add_arguments(parser: ArgumentParser) -> None:
    add_env(parser)
    add_out(parser)
    add_config(parser, ", or from the config paper, smol, demo or hack")
    add_settings(parser, "training", TrainSettings, without=[PolicySettings, MachineSettings])
    add_policy_settings(parser)
    add_settings(parser, "machine", MachineSettings)


def run(env: str, out: Path | None, config: Path | None, **settings: Any) -> None:
    spec, chosen = EnvSpec.parse(env), TrainSettings(**read_train_config(config) | settings)
    out = out or default_folder(spec, f"{Path(chosen.model).name}-{chosen.algo}", chosen.seed)
    print_trained(train(env, out, config, **settings), out)
