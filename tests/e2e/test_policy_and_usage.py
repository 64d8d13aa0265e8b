"""A queue's policy beside real Kueue, and `usage` from each of its sources."""

import json
import subprocess
import time
from datetime import datetime

import pytest

from raykueue.kueue import labels
from tests.e2e.cluster import forwarded, kubectl, plugin, ray_job, ray_work
from tests.support.sandbox.binaries import prometheus
from tests.support.sandbox.processes import free_port, wait_for

pytestmark = pytest.mark.timeout(900)
LIMIT = 100


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def scraped(cluster, tmp_path):
    """Give the address of a Prometheus that scrapes the monitor."""
    if not prometheus():
        pytest.skip("Prometheus is not installed")
    cluster.helm("upgrade", monitor={"enabled": True})
    address = f"127.0.0.1:{free_port()}"
    with forwarded(cluster.name, "deployment/raykueue-monitor", 8080) as port:
        target = {"job_name": "monitor", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        own = "-n", cluster.name
        kubectl("create", "serviceaccount", "scraper", *own)
        reader = "--clusterrole=raykueue-metrics-reader", f"--serviceaccount={cluster.name}:scraper"
        kubectl("create", "clusterrolebinding", cluster.name, *reader)
        token = kubectl("create", "token", "scraper", *own).stdout.strip()
        target |= {"scheme": "https", "tls_config": {"insecure_skip_verify": True}}
        target |= {"authorization": {"credentials": token}}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [target]}
        (tmp_path / "config").write_text(json.dumps(config))
        flags = f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"
        command = prometheus(), *flags, f"--web.listen-address={address}"
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                asking = "usage", "--prometheus", f"http://{address}", "-o", "json"
                wait_for(lambda: plugin(*asking).returncode == 0, seconds=60)
                yield f"http://{address}"
            finally:
                server.terminate()
                kubectl("delete", "clusterrolebinding", cluster.name)


def test_a_default_limit_stops_work_on_time_and_each_source_counts_it(cluster, scraped, tmp_path):
    queue = f"clusterqueue/{cluster.lab}"
    kubectl("annotate", queue, f"{labels.DEFAULT_LIMIT_ANNOTATION}={LIMIT}s")
    first = ray_work("RayCluster", "first", cluster.lab, cpu="600m")
    second = ray_job("second", cluster.lab, "true", cpu="600m", activeDeadlineSeconds=600)
    try:
        dry_run = "create", "--dry-run=server", "-f", "-"
        wait_for(lambda: "will stop" in kubectl(*dry_run, stdin=json.dumps(first.manifest)).stderr)
        assert "Kueue will stop this after 1m40s" in first.apply().stderr
        began = time.time()
        assert first.wait("admitted").returncode == 0
        second.apply()
        bound = wait_for(lambda: second.why()["expectedStart"])
        plugin("status", "-n", cluster.lab, "-o", "wide", "--mine")
        plugin("why", "second", "-n", cluster.lab)
        assert bound["kind"] == "bound"
        events = "get", "events", "-n", cluster.lab, "--field-selector=reason=TimeLimitApproaching"
        wait_for(lambda: "first" in kubectl(*events).stdout, seconds=LIMIT)
        suspended = (
            "wait",
            "raycluster/first",
            "-n",
            cluster.lab,
            "--for=jsonpath={.spec.suspend}=true",
        )
        kubectl(*suspended, f"--timeout={LIMIT}s")
        stopped = time.time()
        assert stopped - began == pytest.approx(LIMIT, abs=5)
        assert second.wait("admitted").returncode == 0
        started = time.time()
        # The bound leaves out the time that pods take to stop.
        assert moment(second.status()["admittedAt"]) <= moment(bound["at"]) + 10
        second.until(jobDeploymentStatus="Complete")
        ended = time.time()
    finally:
        kubectl("annotate", queue, f"{labels.DEFAULT_LIMIT_ANNOTATION}-")

    def logged():
        text = kubectl("logs", "deployment/raykueue-monitor", "-n", cluster.name).stdout
        return (
            text
            if text.count(f'"clusterQueue":"{cluster.lab}","user"') >= 2 and "second" in text
            else ""
        )

    (log := tmp_path / "monitor.log").write_text(wait_for(logged))
    timed = 0.6 * (stopped - began + ended - started) / 3600
    since = "--since", datetime.fromtimestamp(began - 5).astimezone().isoformat()
    for source in ((), ("--log", log), ("--prometheus", scraped)):
        plugin("usage", "-n", cluster.lab, *since, *source)
        answer = json.loads(
            plugin("usage", "-n", cluster.lab, *since, *source, "-o", "json").stdout
        )
        print(source, answer["items"][0]["cpuHours"], "timed:", timed)
        assert answer["items"][0]["cpuHours"] == pytest.approx(timed, rel=0.05)
