"""`gridsafe eval`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe import InputError
from gridsafe.runs.checkpoints import Checkpoints
from gridsafe_cli.api import policies
from gridsafe_cli.api.evaluation import EvalSettings, evaluate
from gridsafe_cli.commands.options import ENV_HELP, add_policy_settings, add_settings
from gridsafe_cli.terminal.tables import print_summaries
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.settings import MachineSettings, PolicySettings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "envs", nargs="+", metavar="ENV", help=f"{ENV_HELP} The name suite stands for all of them."
    )
    parser.add_argument("--policy", required=True, help=f"Score one of: {', '.join(policies.NAMES)}.")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Store the episodes here, or resume from here."
    )
    parser.add_argument(
        "--checkpoints", action="store_true", help="Score each kept checkpoint of the policy's run."
    )
    add_settings(parser, "evaluation", EvalSettings, without=[MachineSettings])
    add_policy_settings(parser)
    add_settings(
        parser, "openai: (the key is read from OPENAI_API_KEY)", ServerSettings, without=[PolicySettings]
    )
    add_settings(parser, "machine", MachineSettings)


def run(policy: str, out: Path | None, checkpoints: bool, **arguments: Any) -> None:
    if not checkpoints:
        return print_summaries(evaluate(policy=policy, out=out, **arguments))
    stored = Checkpoints(Path(policy))
    if not stored.steps():
        raise InputError(f"--checkpoints needs a run's folder as the policy, and {policy} has no checkpoint.")
    for path in map(stored.path, stored.steps()):
        print(f"\n{path.name}")
        print_summaries(evaluate(policy=path, out=out and out / path.name, **arguments))
