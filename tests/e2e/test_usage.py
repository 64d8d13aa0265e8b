"""`usage` beside real Kueue, against times that the test takes itself."""

import json
import time

import pytest

from tests.e2e.cluster import kubectl, plugin, ray_work
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(900)
CORES = 0.9
# Kueue keeps whole seconds, so shorter runs could not be within 5%.
RUN_SECONDS = 30


def when_quota_is(namespace, *, held):
    """Return the time at which the namespace's one Workload is first seen so."""
    asking = "get", "workloads.kueue.x-k8s.io", "-n", namespace, "-o"
    path = "jsonpath={.items[*].status.admission.clusterQueue}"
    wait_for(lambda: bool(kubectl(*asking, path).stdout) == held, seconds=180)
    return time.time()


def test_a_job_that_is_preempted_three_times(cluster):
    # It borrows from prod, which takes its quota back for each rival.
    victim = ray_work("RayCluster", "victim", cluster.lab, cpu=f"{CORES * 1000:.0f}m")
    victim.apply()
    lost = 0
    for turn in range(3):
        began = when_quota_is(cluster.lab, held=True)
        # These sleeps are the lengths that are measured, and wait for nothing.
        time.sleep(RUN_SECONDS)
        rival = ray_work("RayCluster", f"rival-{turn}", cluster.prod, cpu="300m")
        rival.apply()
        lost += when_quota_is(cluster.lab, held=False) - began
        time.sleep(RUN_SECONDS / 3)
        kubectl("delete", "--wait=false", "-f", "-", stdin=json.dumps(rival.manifest))
    began = when_quota_is(cluster.lab, held=True)
    time.sleep(RUN_SECONDS)

    [row] = json.loads(plugin("usage", "-n", cluster.lab, "-o", "json").stdout)["items"]
    timed = CORES * (lost + time.time() - began)
    plugin("usage", "-n", cluster.lab)
    print(f"usage: {row['cpuHours'] * 3600:.1f} CPU-seconds, timed: {timed:.1f}")
    assert victim.status()["evictions"] == 3
    assert (row["jobs"], row["cpuHoursBound"]) == (1, None)
    assert row["cpuHours"] * 3600 == pytest.approx(timed, rel=0.05)
