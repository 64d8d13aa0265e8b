"""Release a3fb5da, from this repository's history."""

import subprocess
import sys

from tests.sandbox.chart import ROOT

RELEASED = "a3fb5dae08fadc695728e82a05fbbd5ae8f92e1a"
_SOURCES = ["core", "plugin", "webhook", "certs"]


def is_in_history():
    found = subprocess.run(["git", "cat-file", "-e", RELEASED], cwd=ROOT, capture_output=True)
    return found.returncode == 0


def unpack(folder):
    archive = subprocess.check_output(
        ["git", "archive", RELEASED, *_SOURCES, "manifests"], cwd=ROOT
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def command(folder, package):
    paths = [f"{folder}/{each}" for each in _SOURCES]
    start = f"import sys; sys.path[:0] = {paths}; from {package}.main import main; main()"
    return [sys.executable, "-c", start]
