import os
import signal
import subprocess
import sys

import pytest

from tests.support.sandbox.chart import ROOT

DEMO = [sys.executable, "-m", "tests.support.sandbox.demo"]


def test_the_demo(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "RAYKUEUE_TEST_DATA": ""}
    result = subprocess.run(DEMO, cwd=ROOT, env=env, capture_output=True, text=True, check=True)
    for words in (
        "recorded state",
        '"language-queue"}',
        '{"weight":"1"}',
        "WaitingForQuota",
        "is Admitted: OutOfMemory",
        "SIBLINGS",
        "Fit: wait",
        "Preempted     RayJob vision/train-detector for RayCluster vision/hotfix",
    ):
        assert words in result.stdout
    assert "[legacy-labels]" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_sandbox_leaves_nothing_behind(tmp_path, stop):
    env = os.environ | {"TMPDIR": str(tmp_path), "RAYKUEUE_TEST_DATA": ""}
    options = {"cwd": ROOT, "env": env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DEMO, "--stay"], start_new_session=True, **options) as sandbox:
        exports = [next(line for line in sandbox.stdout if "export" in line) for _ in range(2)]
        shown = subprocess.check_output(
            ["sh", "-c", "".join(exports) + "kubectl raykueue queued -A"]
        )
        sandbox.send_signal(stop)
    assert b"label-sweep" in shown
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(sandbox.pid, 0)
