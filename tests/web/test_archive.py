import os
import tarfile

import pytest

from tests.support.sandbox.store import RECORDINGS

ARCHIVE = os.environ.get("RAYKUEUE_TEST_ARCHIVE")


@pytest.mark.skipif(not ARCHIVE, reason="RAYKUEUE_TEST_ARCHIVE names no file from `make archive`")
def test_the_archive_has_the_pages_with_their_look_and_their_script(browser, serve, tmp_path):
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(tmp_path, filter="data")
    snapshot = "--snapshot", RECORDINGS / "example-0.19/cluster.json"
    ui = serve(*snapshot, program=tmp_path / "kubectl-raykueue")
    for path in (
        "/work",
        "/queues/vision",
        "/cohorts?set=cq/vision:fairSharing.weight=2",
        "/usage",
    ):
        browser.open(ui.at(path))
        assert "vision" in browser.text()
        assert browser.texts(".callout") == []
        assert "token" not in browser.current_url
        assert not browser.one("#lost").is_displayed()
