"""The web page in Firefox, on the deep queue: 2,000 jobs that wait, and 160 that run."""

import statistics
import time

import urllib3

from raykueue.k8s.objects import name_of, namespace_of
from tests.benchmarks.deep_queue import cluster_of, deep_queue
from tests.benchmarks.fixtures import report
from tests.support.browser import Browser
from tests.support.sandbox import store
from tests.support.sandbox.processes import wait_for
from tests.support.sandbox.ui import Ui

PAGES = [
    "/work",
    "/",
    "/queues/team0-0",
    "/work/team0-0/RayCluster/waiting-199",
    "/cohorts",
    "/nodes",
    "/usage",
]
CHANGES, REST_SECONDS = 5, 10
_LOADED = "return performance.getEntriesByType('navigation')[0].loadEventEnd / 1000"


def measure():
    objects = deep_queue()
    waiting = [it for it in objects if it["kind"] == "Workload" and "admission" not in it["status"]]
    with cluster_of(objects) as plane, Browser() as browser:
        started, ui = time.monotonic(), Ui(plane.spawn)
        wait_for(lambda: urllib3.request("GET", ui.at("/nodes")).status == 200)
        report("from the start to the first load's end", time.monotonic() - started, "s")
        report("its CPU until then", ui.process.cpu_seconds(), "s")
        for path in PAGES:
            before = ui.process.cpu_seconds()
            browser.get(ui.at(path))
            report(f"{path}: shown", wait_for(lambda: browser.execute_script(_LOADED)), "s")
            browser.settle(300)
            report("  until it has all its answers: CPU", ui.process.cpu_seconds() - before, "s")

        def latency(workload):
            row = f"[data-key$='/{name_of(workload).removeprefix('raycluster-')}']"
            browser.open(ui.at(f"/work?namespace={namespace_of(workload)}&sort=name"))
            browser.until_it_says("Queued", row)
            began, before = time.monotonic(), ui.process.cpu_seconds()
            store.patch(plane, workload, {"spec": {"active": False}})
            browser.until_it_says("Deactivated", row)
            return time.monotonic() - began, ui.process.cpu_seconds() - before

        every, used = zip(*map(latency, waiting[::200][:CHANGES]), strict=True)
        report("from a change to the page: median", statistics.median(every), "s")
        report("from a change to the page: most", max(every), "s")
        report("from a change to the page: CPU, median", statistics.median(used), "s")
        browser.settle()
        before = ui.process.cpu_seconds()
        # This sleep is the length that is measured.
        time.sleep(REST_SECONDS)
        used = ui.process.cpu_seconds() - before
        report("with the list open, at rest: CPU", used / REST_SECONDS * 100, "%")
        report("its peak", ui.process.memory_mib("VmHWM"), "MiB")


if __name__ == "__main__":
    measure()
