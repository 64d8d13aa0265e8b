"""Crowded clusters, beside earlier releases."""

import json
import lzma
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks import crowded_loads as loads
from tests.benchmarks.deep_queue import behind_stuck_work, cluster_of
from tests.benchmarks.fixtures import report, seeded
from tests.benchmarks.following import until_quiet
from tests.support.sandbox import released, store
from tests.support.sandbox.crds import TEST_DATA
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import SCRIPTS, wait_for
from tests.support.states import KINDS, NOW

OURS = [SCRIPTS / "kubectl-raykueue"]
MOST_SECONDS = 90


def cpu_of(what, command, reference=None):
    """One that is stopped is reported with the CPU that it had taken by then."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired:
        what += " (stopped)"
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    report(what, seconds, "s", reference)
    return seconds


def save(path, *objects):
    header = {"format": 1, "capturedAt": NOW, "kinds": KINDS}
    path.write_text(json.dumps({"kind": "List", "items": objects, "raykueue": header}))
    return path


def commands(chance, folder, scale):
    def file(name, obj):
        (folder / name).write_text(json.dumps(obj))
        return folder / name

    objects, more = loads.full_cohort(chance, 10, 50 * scale, 50 * scale, nodes=200 * scale)
    nodes = "--snapshot", save(folder / "nodes.json", *objects)
    yield "topology: status", ["status", "-A", *nodes]
    yield "topology: check", ["check", "-f", file("job.json", loads.urgent_job(chance)), *nodes]
    yield "topology: simulate", ["simulate", "-f", file("more.json", more), *nodes]
    objects, more = loads.full_cohort(chance, 20 * scale, 100 * scale, 200 * scale)
    fair = "--snapshot", save(folder / "fair.json", *objects)
    yield "fair sharing: simulate", ["simulate", "-f", file("more.json", more), *fair]
    loads.write_overloaded_trace(chance, 300 * scale, trace := folder / "trace.csv")
    queues = save(folder / "queues.json", *loads.set_up({f"team{n}": 64 for n in range(10)}))
    yield "overloaded trace", ["simulate", "--trace", trace, "--snapshot", queues]


def release(folder, commit):
    (own := folder / commit).mkdir()
    released.unpack(own, commit)
    return released.command(own, "kubectl_raykueue")


def measure():
    chance, usual = seeded(), {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        latest = release(folder, released.LATEST)
        for what, arguments in commands(chance, folder, 1):
            old = cpu_of(f"{what}, 0c5adf0", [*latest, *arguments])
            usual[what] = cpu_of(what, [*OURS, *arguments], old)
        for what, arguments in commands(chance, folder, 10):
            cpu_of(f"{what}, ten times the size", [*OURS, *arguments], usual[what])


def measure_stuck():
    with tempfile.TemporaryDirectory() as name:
        snapshot = save(Path(name, "stuck.json"), *behind_stuck_work())
        arguments = "status", "-A", "--snapshot", snapshot
        first = release(Path(name), released.FIRST)
        for _ in range(3):
            old = cpu_of("a3fb5da: status -A behind stuck work", [*first, *arguments])
            cpu_of("status -A", [*OURS, *arguments], old)


def measure_reclaim():
    """It needs Alibaba's trace of 2025 and its queues, from RAYKUEUE_TEST_DATA."""
    if not TEST_DATA:
        return
    text = (TEST_DATA / "cases/traces/alibaba-2025-queues.yaml").read_text()
    with tempfile.TemporaryDirectory() as name:
        trace, queues = Path(name, "trace.csv"), Path(name, "queues.yaml")
        packed = TEST_DATA / "samples/traces/alibaba-2025.csv.xz"
        trace.write_bytes(lzma.decompress(packed.read_bytes()))
        command = [*OURS, "simulate", "--offline", "-f", queues, "--trace", trace]
        queues.write_text(text.replace('"Any"', '"Never"'))
        plain = cpu_of("23,871 jobs, with no preemption", command)
        queues.write_text(text)
        cpu_of("with queues that reclaim", command, plain)


def measure_monitor():
    objects, _ = loads.full_cohort(seeded(), 10, 500, 500, nodes=2500, pods_per_node=8)
    pod = next(obj for obj in objects if obj["kind"] == "Pod")
    with cluster_of(objects) as plane:
        monitor = Installation(plane, "--set=monitor.enabled=true").apply().start_monitor()
        wait_for(lambda: monitor.status_of("/readyz") == 200, seconds=600)
        changes = {
            "a priority": lambda n: (objects[-1], {"spec": {"priority": n}}),
            "a pod that fails": lambda n: (
                pod | {"metadata": pod["metadata"] | {"name": f"job0-{n}"}},
                {"status": {"phase": "Failed"}},
                "/status",
            ),
        }
        for name, change in changes.items():
            before = until_quiet(monitor.process)
            for n in range(1, 4):
                store.patch(plane, *change(n))
                time.sleep(0.5)
                after = until_quiet(monitor.process)
            report(f"2,500 nodes and 20,000 pods, {name}: CPU", (after - before) / 3, "s")
        report("its peak", monitor.process.memory_mib("VmHWM"), "MiB")
