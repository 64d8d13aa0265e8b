import itertools
from functools import partial

import pytest

from tests.support.browser import Browser
from tests.support.sandbox import crds
from tests.support.sandbox.processes import Process
from tests.support.sandbox.ui import Ui


@pytest.fixture(scope="package")
def one_browser():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(one_browser):
    yield one_browser
    # A page that is left open would go on asking.
    one_browser.get("about:blank")
    one_browser.point_away()


@pytest.fixture(scope="module")
def without_schemas():
    """Upstream's CRDs take seconds to install, and no page rests on their schemas."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(crds, "TEST_DATA", None)
        yield


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Starts `ui` with no cluster, until the module's end."""
    folder, serial, started = tmp_path_factory.mktemp("ui"), itertools.count(), []

    def spawn(*command):
        started.append(Process(command, folder / f"{next(serial)}.log"))
        return started[-1]

    yield partial(Ui, spawn)
    for process in started:
        process.kill()
