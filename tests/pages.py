"""The manual's pages and their examples."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "verl_recipes/README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^(?:<!-- (needs|file) (.*?) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    # From a comment above it. "needs": what keeps a command from being run. "file": the file that it shows.
    mark: str
    detail: str
    language: str
    code: str


def blocks(page):
    return [Block(*parts) for parts in _BLOCK.findall(page.read_text(encoding="utf-8"))]


def name_of(page):
    return str(page.relative_to(ROOT))
