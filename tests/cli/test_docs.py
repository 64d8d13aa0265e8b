"""The manual against the product."""

import re
import shlex

import pytest
import yaml

from kubectl_raykueue.cli.definitions import cli
from raykueue.causes import Cause
from raykueue_monitor.main import serve as monitor
from raykueue_monitor.metrics import FAMILIES
from raykueue_webhook.main import serve
from tests.support.pages import PAGES, TUTORIALS, is_shown_as, shown_in
from tests.support.sandbox.chart import CHART, ROOT
from tests.support.sandbox.store import RECORDINGS

SHOWN = [each for page in PAGES if page not in TUTORIALS for each in shown_in(page)]


def test_troubleshooting_lists_every_cause_under_its_verdict():
    sections = (ROOT / "docs/troubleshooting.md").read_text().split("## Verdict `")[1:]
    listed = {
        cause: section.partition("`")[0]
        for section in sections
        for cell in re.findall(r"^\| (`.*?) \|", section, re.M)
        for cause in re.findall(r"\w+", cell)
    }
    assert listed == {cause: cause.verdict for cause in Cause}


def test_the_monitors_page_has_every_metric_and_alert():
    text = (ROOT / "docs/monitor.md").read_text()
    alerts = re.findall(r"alert: (\w+)", (CHART / "files/alerts.yaml").read_text())
    assert [each for each in (*FAMILIES, *alerts) if f"`{each}`" not in text] == []


def test_the_reference_has_every_flag_and_value():
    text = (ROOT / "docs/reference.md").read_text()
    options = [
        each for command in (*cli.commands.values(), serve, monitor) for each in command.params
    ]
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
    monkeypatch.chdir(ROOT)
    recordings = (RECORDINGS / f"{name}-0.19/cluster.json" for name in ("example", "running"))
    has_its_own = "--offline" in command or "--snapshot" in command
    sources = [[]] if has_its_own else [["--snapshot", each] for each in recordings]
    outputs = (plugin(*shlex.split(command)[2:], *source).out for source in sources)
    assert any(is_shown_as(out, shown) for out in outputs)


def test_every_command_is_shown_with_its_output():
    shown = {command.split()[2] for page in PAGES for command, out in shown_in(page) if out}
    # These need a real Ray or a monitor, and so tests/e2e runs them.
    shown |= {"efficiency", "history", "idle", "logs"}
    # It runs until it is stopped, and tests/web runs it.
    shown.add("ui")
    assert {name for name, each in cli.commands.items() if not each.hidden} <= shown
