"""`gridsafe train`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe_cli.api.training import train
from gridsafe_cli.commands.options import ENV_HELP, add_config, add_out, add_policy_settings, add_settings
from gridsafe_cli.terminal.tables import print_trained
from gridsafe_llm.settings import MachineSettings, PolicySettings, TrainSettings, read_train_config
from gridsafe_llm.training.experiment import default_out


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("envs", nargs="+", metavar="ENV", help=f"{ENV_HELP} Several envs are a mixture.")
    add_out(parser)
    add_config(parser, ", or from the config paper, smol, demo or hack")
    add_settings(parser, "training", TrainSettings, without=[PolicySettings, MachineSettings])
    add_policy_settings(parser)
    add_settings(parser, "machine", MachineSettings)


def run(envs: list[str], out: Path | None, config: Path | None, **settings: Any) -> None:
    out = out or default_out(envs, read_train_config(config) | settings)
    print_trained(train(envs, out, config, **settings), out)
