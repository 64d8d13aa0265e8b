"""Slow work shows its progress on a terminal, and ends when it is interrupted or killed."""

import os
import pty
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.benchmarks import crowded_loads as loads
from tests.support.sandbox.processes import SCRIPTS, wait_for

POLICIES = "--set", "clusterqueue/team0:spec.fairSharing.weight=2,3,4,5"


@pytest.fixture
def long_replay(saved, tmp_path):
    loads.write_overloaded_trace(random.Random(1), 20_000, trace := tmp_path / "trace.csv")
    queues = saved(*loads.set_up({f"team{n}": 64 for n in range(10)}), whole=True)
    return [SCRIPTS / "kubectl-raykueue", "simulate", "--trace", trace, "--snapshot", queues]


def has_ended(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize("flags", [(), POLICIES])
def test_a_long_replay_counts_on_a_terminal_until_ctrl_c(long_replay, flags):
    screen, terminal = pty.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "start_new_session": True}
    with subprocess.Popen([*long_replay, *flags], **options) as process:
        shown = b""
        while not re.search(rb"\rReplaying .*\d+ of \d+\.\.\. \d+s", shown):
            shown += os.read(screen, 4096)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(), process.stdout.read()) == (130, b"")
    wait_for(lambda: has_ended(process.pid))
    shown += os.read(screen, 4096)
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert re.search(rb"\r +\r$", shown), "the line is wiped, and nothing follows it"


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    return wait_for(lambda: list(map(int, children.read_text().split())), "a worker")


@pytest.fixture
def comparing(long_replay):
    if not Path("/proc/thread-self/children").exists():
        pytest.skip("workers are found through /proc")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*long_replay, *POLICIES], **pipes) as process:
        yield process
        process.kill()


def test_a_killed_worker_ends_a_comparison_with_an_error(comparing):
    os.kill(workers_of(comparing)[0], signal.SIGKILL)
    assert comparing.communicate(timeout=60) == (
        "",
        "error: a process that replays a policy was killed, as when memory runs out\n",
    )
    assert comparing.returncode == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_do_not_outlive_the_command(comparing, number):
    workers_of(comparing)
    comparing.send_signal(number)
    # The pipes close only when every worker has ended too.
    assert comparing.communicate(timeout=60) == ("", "")
