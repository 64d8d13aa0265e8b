"""The manual against the product."""

import re
import shlex

import pytest
import yaml

from kubectl_raykueue.cli.definitions import cli
from raykueue.causes import Cause
from raykueue_webhook.main import serve
from tests.sandbox.chart import CHART, ROOT
from tests.sandbox.store import RECORDINGS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").iterdir())]
SHOWN = [
    match.groups()
    for page in PAGES
    for match in re.finditer(
        r"^\$ kubectl raykueue (.*)\n((?:(?!```|\$ ).*\n)*)", page.read_text(), re.M
    )
]


def test_troubleshooting_lists_every_cause_under_its_verdict():
    sections = (ROOT / "docs/troubleshooting.md").read_text().split("## Verdict `")[1:]
    listed = {
        cause: section.partition("`")[0]
        for section in sections
        for cell in re.findall(r"^\| (`.*?) \|", section, re.M)
        for cause in re.findall(r"\w+", cell)
    }
    assert listed == {cause: cause.verdict for cause in Cause}


def test_the_reference_has_every_flag_and_value():
    text = (ROOT / "docs/reference.md").read_text()
    options = [each for command in (*cli.commands.values(), serve) for each in command.params]
    flags = [each.opts for each in options if each.opts[0].startswith("-") and not each.hidden]
    values = [[key] for key in yaml.safe_load((CHART / "values.yaml").read_text())]
    assert [
        names for names in flags + values if not any(f"`{name}" in text for name in names)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings),
        ]


@pytest.mark.parametrize(("command", "shown"), SHOWN, ids=[command for command, _ in SHOWN])
def test_output_shown_is_real(plugin, monkeypatch, command, shown):
    def words(text):
        return " ".join(text.split())

    monkeypatch.chdir(ROOT)
    recordings = (RECORDINGS / f"{name}-0.19/cluster.json" for name in ("example", "running"))
    sources = [[]] if "--offline" in command else [["--snapshot", each] for each in recordings]
    outputs = (plugin(*shlex.split(command), *source).out for source in sources)
    pattern = ".*".join(re.escape(words(part)) for part in shown.split("\n...\n"))
    assert any(re.match(pattern, words(out)) for out in outputs)
