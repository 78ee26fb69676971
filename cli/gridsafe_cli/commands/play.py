"""`gridsafe play`."""

from argparse import ArgumentParser

from gridsafe_cli.commands.options import add_env
from gridsafe_cli.terminal.playing import play

run = play


def add_arguments(parser: ArgumentParser) -> None:
    add_env(parser)
    parser.add_argument("--seed", type=int, help="Of the first episode (default: a new one each time)")
