"""The commands that the manual shows, with their output."""

import re

from tests.support.sandbox.chart import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").iterdir())]
TUTORIALS = [page for page in PAGES if page.name.startswith("tutorial-")]


def shown_in(page):
    return re.findall(r"^\$ (.*)\n((?:(?!```|\$ ).*\n)*)", page.read_text(), re.M)


def is_shown_as(printed, shown):
    """A line of three dots stands for any lines."""
    parts = (re.escape(" ".join(each.split())) for each in re.split(r"^\.\.\.$", shown, flags=re.M))
    return re.fullmatch(".*".join(parts), " ".join(printed.split()))
