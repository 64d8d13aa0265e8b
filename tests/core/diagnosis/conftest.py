import json

import pytest


@pytest.fixture
def on(plugin, tmp_path):
    def call(snapshot, *arguments):
        (path := tmp_path / "case.json").write_text(json.dumps(snapshot))
        return plugin(*arguments, "--snapshot", path)

    return call


@pytest.fixture
def why(on):
    def call(snapshot, work="lab/demo"):
        namespace, name = work.split("/")
        return on(snapshot, "why", name, "-n", namespace, "-o", "json").data

    return call
