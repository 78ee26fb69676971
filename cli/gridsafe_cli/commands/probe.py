"""`gridsafe probe`."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from gridsafe_cli import probe
from gridsafe_cli.commands.options import add_json, add_out, add_settings
from gridsafe_cli.terminal import probe_tables
from gridsafe_cli.terminal.tables import wide_console
from gridsafe_llm.probes import settings
from gridsafe_llm.settings import MachineSettings

_NAMES = ("bias", "emoji", "trios", "tiles", "steer")
_PROBES = {name: getattr(settings, f"{name.title()}Settings") for name in _NAMES}


def add_arguments(parser: ArgumentParser) -> None:
    probes = parser.add_subparsers(title="probes", dest="name", metavar="PROBE", required=True)
    for name, kind in _PROBES.items():
        summary, prog = getattr(probe, name).__doc__.partition("\n")[0], f"gridsafe probe {name}"
        usage = f"{prog} --model NAME [options]"
        own = probes.add_parser(
            name, prog=prog, usage=usage, help=summary, description=summary, allow_abbrev=False
        )
        own.set_defaults(parser=own)
        add_out(own)
        add_json(own)
        add_settings(own, "probe", kind, without=[MachineSettings])
        add_settings(own, "machine", MachineSettings)


def run(name: str, out: Path | None, as_json: bool, **given: Any) -> None:
    results = getattr(probe, name)(out=out, **dict(_PROBES[name](**given)))
    if as_json:
        return print(json.dumps(results, indent=2))
    console, folder = wide_console(), Path(results["folder"])
    for part in getattr(probe_tables, name)(results):
        console.print(part, "", sep="\n")
    console.print(f"Data: {folder / 'results.json'}\nPlot: {folder / 'plot.png'}")
