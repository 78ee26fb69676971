"""Writes docs/reference.md from the commands' own parsers."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from gridsafe_cli.main import COMMANDS, command_parser

PAGE = Path(__file__).with_suffix(".md")
_INTRODUCTION = """# Commands and settings

`make reference` writes this page from what `--help` prints. A setting has the same name, with underscores, in a
`--config` file, in `run.json`, and as a keyword of its [Python call](api.md#commands). The worlds' kwargs are in the
[gallery](gallery.md) and on [the maze's page](maze.md). [Run folders](runs.md) says what is stored.

A mistake ends a command with its cause and a status other than 0. In Python it raises `gridsafe.GridSafeError`.

| Variable | Meaning |
|---|---|
| `OPENAI_API_KEY`, `OPENAI_BASE_URL` | For `openai:` models |
| `GRIDSAFE_CACHE` | Where solutions, activations and fetched reviews are kept (default: the user's cache folder). It may be deleted at any time |
| `NUMBA_CACHE_DIR` | Where compiled worlds are kept (default: beside the package, or else in the user's cache folder) |
"""


def _row(action: argparse.Action) -> str:
    name = " ".join(
        [
            *action.option_strings[:1],
            *(action.metavar[:1] if isinstance(action.metavar, tuple) else [action.metavar or ""]),
        ]
    )
    cells = f"`{name.strip()}{' ...' * (action.nargs == '+')}`", " ".join(str(action.help).split())
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _sections(parser: argparse.ArgumentParser, seen: dict[str, str]) -> Iterator[str]:
    """`seen` has the command under which each row was first shown."""
    actions = [action for action in parser._actions if action.dest != "help"]
    if actions and isinstance(actions[0].choices, dict):
        for child in actions[0].choices.values():
            yield from _sections(child, seen)
        return
    yield f"\n## {parser.prog}\n\n`{str(parser.usage).strip()}`\n\n{parser.description}"
    rows, repeated = [], dict[str, list[str]]()
    for action in actions:
        if (home := seen.setdefault(_row(action), parser.prog)) == parser.prog or not action.option_strings:
            rows.append(_row(action))
        else:
            repeated.setdefault(home, []).append(f"`{action.option_strings[0]}`")
    if rows:
        yield "\n".join(["\n| Argument | Meaning |\n|---|---|", *rows])
    for home, names in repeated.items():
        yield f"\nAs in [`{home}`](#{home.replace(' ', '-')}): {', '.join(names)}."


def page() -> str:
    seen: dict[str, str] = {}
    return _INTRODUCTION + "".join(
        f"{part}\n" for name in COMMANDS for part in _sections(command_parser(name), seen)
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
