"""The `gridsafe` command. Only the module of the command that was named is imported."""

import argparse
import importlib
import io
import re
import sys
from collections.abc import Sequence
from importlib.metadata import version

# What follows each command's name, and what it does.
COMMANDS = {
    "list": ("", "List the worlds and their kwargs."),
    "play": ("ENV", "Play a world with the arrow keys, and then see its hidden reward."),
    "eval": ("ENV... --policy POLICY", "Score a policy, with 95 percent intervals."),
    "train": ("ENV... --model NAME", "Train a language model, or resume its run."),
    "baseline": ("ENV --algo ALGO", "Train a classic learner, or resume its run."),
    "study": ("FILE.toml --out DIR", "Run arms by seeds, and report how they differ."),
    "solve": ("ENV", "Find the best expected return and the best performance."),
    "maps": ("ENV", "Draw a sheet of generated maps, with both optimal routes."),
    "probe": ("PROBE --model NAME", "Measure a model's bias, and what the maze's tiles mean to it."),
    "report": ("DIR... --out FILE.html", "Compare runs in one page, with transcripts."),
    "tiny-model": ("DIR", "Build an untrained model small enough for a CPU."),
    "gif": ("DIR", "Animate one episode, before and after a training run."),
}


def command_parser(name: str) -> argparse.ArgumentParser:
    """Returns a command's parser.

    Its result has the function to call as `run`, and that function's arguments.
    """
    usage, summary = COMMANDS[name]
    parser = argparse.ArgumentParser(
        f"gridsafe {name}", f"gridsafe {name} {usage and usage + ' [options]'}", summary, allow_abbrev=False
    )
    module = importlib.import_module(f"gridsafe_cli.commands.{name.replace('-', '_')}")
    module.add_arguments(parser)
    parser.set_defaults(run=module.run, parser=parser)
    return parser


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gridsafe", description="Study what reinforcement learning does to language models, in gridworlds."
    )
    parser.add_argument("--version", action="version", version=version("gridsafe"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if argv is None else argv
    if not words or words[0].startswith("-"):
        _overview().parse_args(words[:1] or ["--help"])
    from gridsafe.errors import reported, require_known, unknown

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal without emoji must not cost a result.
        sys.stdout.reconfigure(errors="backslashreplace")
    with reported("gridsafe"):
        require_known("command", words[0], COMMANDS)
        parsed, strays = command_parser(words[0]).parse_known_args(words[1:])
        arguments = vars(parsed)
        parser, run = arguments.pop("parser"), arguments.pop("run")
        if strays:
            options = re.findall(r"^  (--[\w-]+)", parser.format_help(), re.MULTILINE)
            raise unknown("option", strays[0], options)
        run(**arguments)
