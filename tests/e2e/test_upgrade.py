"""The chart goes from the last release to this one while Ray work is being written."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.cluster import kubectl, ray_work, run
from tests.support import builders as b
from tests.support.sandbox import released
from tests.support.sandbox.processes import wait_for

RELEASED_IMAGE = os.environ.get("RAYKUEUE_E2E_RELEASED_IMAGE")


@pytest.mark.timeout(600)
@pytest.mark.skipif(not RELEASED_IMAGE, reason="RAYKUEUE_E2E_RELEASED_IMAGE names no image")
def test_no_write_fails_or_goes_unlabelled(cluster, tmp_path):
    released.unpack(tmp_path, released.LATEST)
    run("helm", "uninstall", "raykueue", "-n", cluster.name, "--wait")
    cluster.helm("install", tmp_path / "manifests/chart", RELEASED_IMAGE, drainSeconds=10)
    # It is too large to start, so it gets no pod.
    manifest = json.dumps(b.generated(ray_work("RayCluster", "x", cluster.lab, cpu="2").manifest))
    done, results = threading.Event(), []

    def write():
        return kubectl("create", "-f", "-", "-o", "json", stdin=manifest, check=False)

    def keep_writing():
        while not done.wait(0.2):
            results.append(write())

    def pods():
        return kubectl("get", "pods", "-n", cluster.name, "-o", "jsonpath={..image}").stdout

    wait_for(lambda: write().returncode == 0)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        try:
            cluster.helm("upgrade", drainSeconds=10)
            wait_for(lambda: RELEASED_IMAGE not in pods(), seconds=120)
        finally:
            done.set()
        writing.result()
    print(len(results), "writes")
    assert [result.stderr for result in results if result.returncode] == []
    assert {b.queue_label(json.loads(result.stdout)) for result in results} == {"main"}
    assert "submitted-by" in results[-1].stdout
