"""Each tutorial, typed into a fresh sandbox."""

import re
import subprocess

import pytest

from tests.support.pages import TUTORIALS, is_shown_as, shown_in
from tests.support.sandbox import crds, demo, stand_in
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.processes import wait_for


def timeless(text):
    return re.sub(r"\b(\d{4}-[\d-]+(T[\d:]+Z)?|\d\d:\d\d:\d\d|\d+[sm])\b", "TIME", text)


def typed(plane, command):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, shell=True, cwd=ROOT, env=plane.env(), **options).stdout


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_it_prints_what_the_page_shows(page, monkeypatch):
    # As for someone who has only the clone.
    monkeypatch.setattr(crds, "TEST_DATA", None)
    with ControlPlane() as plane:
        demo.start(plane)
        stand_in.start(plane)
        for command, shown in shown_in(page):
            printed = []

            def agrees(command=command, shown=shown, printed=printed):
                printed.append(typed(plane, command))
                return is_shown_as(timeless(printed[-1]), timeless(shown))

            # The plugin only reads, so it can be asked again until the stand-in has caught up.
            try:
                wait_for(agrees, seconds=20 if command.startswith("kubectl raykueue") else 0)
            except TimeoutError:
                pytest.fail(f"$ {command}\n{printed[-1]}")
