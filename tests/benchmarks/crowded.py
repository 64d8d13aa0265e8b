"""Crowded clusters, beside earlier releases."""

import json
import lzma
import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import crowded_loads as loads
from tests.benchmarks.deep_queue import behind_stuck_work, cluster_of, deep_queue
from tests.benchmarks.fixtures import release, report, seeded
from tests.benchmarks.following import until_quiet
from tests.support.sandbox import released, store
from tests.support.sandbox.crds import TEST_DATA
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import SCRIPTS, wait_for
from tests.support.states import KINDS, NOW

OURS = [SCRIPTS / "kubectl-raykueue"]
# Of CPU. A release is stopped sooner, as it would take many minutes over the largest loads.
MOST_SECONDS, MOST_FOR_A_RELEASE = 300, 30
MINUTE = 60


class Ran(NamedTuple):
    seconds: float
    out: str
    was_stopped: bool


def run(command, most=MOST_SECONDS):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (most, most))
        out, error = process.communicate()
    was_stopped = process.returncode == -signal.SIGKILL
    if process.returncode and not was_stopped:
        raise RuntimeError(error.decode())
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Ran(seconds, out.decode(), was_stopped)


def cpu_of(what, command, reference=None, most=MOST_SECONDS):
    """One that is stopped is reported with the CPU that it had taken by then."""
    ran = run(command, most)
    if "queued" in command:
        what += f", {ran.out.count(' ~') + ran.out.count(' <=')} starts"
    report(f"{what} (stopped)" if ran.was_stopped else what, ran.seconds, "s", reference)
    return ran.seconds


def beside(latest, what, arguments):
    old = cpu_of(f"{what}, ee6709f", [*latest, *arguments], most=MOST_FOR_A_RELEASE)
    return cpu_of(what, [*OURS, *arguments], old)


def save(path, *objects):
    header = {"format": 1, "capturedAt": NOW, "kinds": KINDS}
    path.write_text(json.dumps({"kind": "List", "items": objects, "raykueue": header}))
    return path


def cohorts(chance, folder, scale):
    """Yield each load's name, its snapshot, its last job, and a file that adds to its quota."""
    for name, shape in (
        ("topology", (10, 50 * scale, 50 * scale, 200 * scale)),
        ("fair sharing", (20 * scale, 100 * scale, 200 * scale)),
    ):
        objects, more = loads.full_cohort(chance, *shape)
        last = objects[-2]["metadata"]
        (folder / "more.json").write_text(json.dumps(more))
        snapshot = "--snapshot", save(folder / "cohort.json", *objects)
        yield name, snapshot, (last["name"], "-n", last["namespace"]), folder / "more.json"


def overloaded_trace(chance, folder, scale):
    loads.write_overloaded_trace(chance, 300 * scale, trace := folder / "trace.csv")
    queues = save(folder / "queues.json", *loads.set_up({f"team{n}": 64 for n in range(10)}))
    return ["simulate", "--trace", trace, "--snapshot", queues]


def questions(chance, folder, scale):
    for name, snapshot, last, _ in cohorts(chance, folder, scale):
        yield f"{name}: why", ["why", *last, *snapshot]
        yield f"{name}: queued", ["queued", "-A", *snapshot]


def changes(chance, folder, scale):
    (job := folder / "job.json").write_text(json.dumps(loads.urgent_job(chance)))
    for name, snapshot, _, more in cohorts(chance, folder, scale):
        if name == "topology":
            yield f"{name}: check", ["check", "-f", job, *snapshot]
        yield f"{name}: simulate", ["simulate", "-f", more, *snapshot]
    yield "overloaded trace", overloaded_trace(chance, folder, scale)


def at_both_sizes(commands):
    chance, usual = seeded(), {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        latest = release(folder)
        for what, arguments in commands(chance, folder, 1):
            usual[what] = beside(latest, what, arguments)
        print("  ten times the size")
        for what, arguments in commands(chance, folder, 10):
            seconds = beside(latest, what, arguments)
            report(f"{what}, against the usual size", seconds, "s", usual[what])


def measure_questions():
    at_both_sizes(questions)


def measure():
    at_both_sizes(changes)


def measure_suggest():
    """It uses every core, so the time on the clock is given too. The release is stopped by that."""
    with tempfile.TemporaryDirectory() as name:
        arguments = [*overloaded_trace(seeded(), Path(name), 1), "--suggest", "-o", "json"]
        began = time.perf_counter()
        try:
            command = [*release(name), *arguments]
            subprocess.run(command, capture_output=True, check=True, timeout=MINUTE)
            report("--suggest, ee6709f", time.perf_counter() - began, "s")
        except subprocess.TimeoutExpired:
            report("--suggest, ee6709f (stopped)", MINUTE, "s")
        began = time.perf_counter()
        ran = run([*OURS, *arguments])
    report("--suggest", time.perf_counter() - began, "s")
    report("its CPU", ran.seconds, "s")
    for note in json.loads(ran.out)["notes"]:
        print(f"  {note}")


def stuck_shapes(chance):
    """Each has 2,000 jobs that wait."""
    yield "one queue", deep_queue(teams=1, waiting=2000, cpus=2000, each_flavor=25, worker_groups=3)
    teams = chance.choice([10, 20, 40])
    yield "short of CPU too", deep_queue(teams=teams, waiting=2000 // teams, cpus=20)
    yield "one flavor", loads.full_cohort(chance, chance.randint(5, 50), 200, 2000)[0]


def measure_stuck():
    with tempfile.TemporaryDirectory() as name:
        commands = release(name, released.FIRST), release(name), OURS
        for shape, objects in stuck_shapes(seeded()):
            snapshot = save(Path(name, "stuck.json"), *behind_stuck_work(objects))
            arguments = "status", "-A", "--snapshot", snapshot
            rounds = [[run([*each, *arguments]).seconds for each in commands] for _ in range(3)]
            first, latest, ours = map(min, zip(*rounds, strict=True))
            report(f"{shape}: status -A, a3fb5da", first, "s")
            report(f"{shape}: status -A, ee6709f", latest, "s", first)
            report(f"{shape}: status -A", ours, "s", first)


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
