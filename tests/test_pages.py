"""What can be checked of the manual without running it. `make test-docs` runs it."""

import re
import shlex

import pytest
import reference

from gridsafe_cli.main import command_parser
from pages import PAGES, ROOT, blocks, name_of


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_parse_and_files_are_shown_as_they_are(page):
    for mark, detail, language, code in blocks(page):
        assert language != "python" or mark != "needs", "every Python example is run"
        if mark == "file":
            assert code == (ROOT / detail).read_text(encoding="utf-8")
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("gridsafe "):
                _, name, *words = shlex.split(line, comments=True)
                command_parser(name).parse_args(words)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_is_up_to_date_and_the_readme_lists_every_page():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run: make reference"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [name for name in map(name_of, PAGES[1:]) if f"({name})" not in readme] == []
