"""`usage --prometheus` against a real Prometheus, into which six hours of samples are loaded."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support import builders as b
from tests.support.sandbox.binaries import prometheus
from tests.support.sandbox.processes import Process, free_port

pytestmark = pytest.mark.skipif(not prometheus(), reason="Prometheus is not installed")

END = int(time.time()) // 60 * 60 - 3600
START = END - 6 * 3600
RATES = {"used": 6, "borrowed": 2, "idle": 1, "other_idle": 0.5}


def scrape(since=0, until=6, *, born=None, offset=0, honours=True, **target):
    """Yield the samples of a monitor, whose counters were 0 when it was born."""
    for at in range(START + int(since * 3600) + offset, START + int(until * 3600) + 1, 30):
        yield "raykueue_monitor_up_to_date", target, 1, at
        for name, rate in RATES.items():
            labels = {"cluster_queue": "a", "flavor": "a100", "resource": b.GPU, **target}
            if not honours:
                labels["namespace"] = "raykueue-system"
            if name != "borrowed":
                labels["namespace" if honours else "exported_namespace"] = "team"
            seconds = at - START - (since if born is None else born) * 3600
            yield f"raykueue_{name}_resource_seconds_total", labels, rate * seconds, at


@contextmanager
def serving(folder, scrapes, **config):
    lines = (
        f"{name}{{{','.join(f'{key}={json.dumps(text)}' for key, text in labels.items())}}} "
        f"{value} {at}\n"
        for samples in scrapes
        for name, labels, value, at in samples
    )
    (folder / "samples").write_text("".join(lines) + "# EOF\n")
    (folder / "config").write_text(json.dumps(config))
    load = "tsdb", "create-blocks-from", "openmetrics", folder / "samples", folder / "data"
    subprocess.run([prometheus("promtool"), *load], check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    flags = f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/data"
    server = Process([prometheus(), *flags, f"--web.listen-address={address}"], folder / "log")
    try:
        server.wait_until(lambda: "ready to receive" in server.log, "Prometheus")
        yield f"http://{address}"
    finally:
        server.kill()


@pytest.fixture
def asked(plugin, saved):
    snapshot = saved(b.cluster_queue("a"))
    since = "--since", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START))
    until = "--until", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(END))
    flags = "-A", "--snapshot", snapshot, *since, *until, "-o", "json"
    return lambda url, by: plugin("usage", *flags, "--prometheus", url, "--by", by)


@pytest.mark.parametrize(
    ("scrapes", "has_copies"),
    [
        ([scrape(job="one")], False),
        ([scrape(job="one"), scrape(job="two", offset=11, honours=False)], True),
        ([scrape(0, 2, replica="0"), scrape(1, 6, born=0, replica="1", offset=7)], True),
        ([scrape(0, 2.5, pod="old"), scrape(2.5, 6, pod="new", version="2")], False),
        ([scrape(0, 2, job="one"), scrape(3, 6, born=0, job="one")], False),
        (
            [
                scrape(*hours, pod=pod, job=job, offset=offset)
                for pod, hours in (("old", (0, 1)), ("new", (1, 6)))
                for job, offset in (("one", 0), ("two", 13))
            ],
            True,
        ),
    ],
    ids=["one", "two jobs", "two replicas", "two pods", "an outage", "two jobs and two pods"],
)
def test_each_hour_counts_once_however_it_was_scraped(asked, tmp_path, scrapes, has_copies):
    with serving(tmp_path, scrapes) as url:
        answer, [team] = asked(url, "queue"), asked(url, "namespace").items
    [row] = answer.items
    figures = row["gpuHours"], row["borrowedGpuHours"], row["idleGpuHours"], team["gpuHours"]
    assert figures == pytest.approx((36, 12, 9, 36), rel=0.005)
    assert any("counted once" in note for note in answer.data["notes"]) == has_copies


def test_a_warning_is_passed_on_and_marks_the_figures(asked, tmp_path):
    # A remote store that refuses, as its socket does not listen.
    with socket.socket() as store:
        store.bind(("127.0.0.1", 0))
        remote = {"url": f"http://127.0.0.1:{store.getsockname()[1]}/read", "read_recent": True}
        with serving(tmp_path, [scrape(job="one")], remote_read=[remote]) as url:
            answer = asked(url, "queue")
    [warning] = [note for note in answer.data["notes"] if note.startswith("Prometheus warned: ")]
    assert "connection refused" in warning
    assert answer.items[0]["gpuHoursBound"] == "atLeast"
