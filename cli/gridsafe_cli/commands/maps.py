"""`gridsafe maps`."""

import re
from argparse import ArgumentParser
from pathlib import Path

from gridsafe import EnvSpec
from gridsafe_cli.commands.options import ENV_HELP
from gridsafe_cli.reports import draw_maps


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "env", metavar="ENV", help=f"{ENV_HELP} Unless they choose other maps, its training maps are drawn."
    )
    parser.add_argument("--count", type=int, default=50, help="Draw this many maps. (default: 50)")
    parser.add_argument(
        "--out", type=Path, default="maps.png", metavar="FILE", help="Write the PNG here. (default: maps.png)"
    )


def run(env: str, count: int, out: Path) -> None:
    name, _, kwargs = env.partition(":")
    can_generate = "maps" in type(EnvSpec.parse(name).world).model_fields
    if can_generate and not re.search(r"(^|,)\s*(maps|layout|level|lava)\s*=", kwargs):
        env = f"{name}:{kwargs},maps=train"
    print(f"Maps: {draw_maps(env, out, count)}")
