"""Earlier releases, from this repository's history."""

import subprocess
import sys

from tests.support.sandbox.chart import ROOT

FIRST = "a3fb5dae08fadc695728e82a05fbbd5ae8f92e1a"
LATEST = "ee6709f4c6df0a474e5ac890a16190b09d8a7480"
_SOURCES = ["core", "plugin", "webhook", "certs"]


def is_in_history(commit=FIRST):
    found = subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True)
    return found.returncode == 0


def unpack(folder, commit=FIRST):
    folder.mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, *_SOURCES, "manifests"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def command(folder, package):
    paths = [f"{folder}/{each}" for each in _SOURCES]
    start = f"import sys; sys.path[:0] = {paths}; from {package}.main import main; main()"
    return [sys.executable, "-c", start]
