"""`check` on a large, full cluster, and the replay of a long trace."""

import csv
import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from kubectl_raykueue.sources.snapshot import SnapshotSource
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.reads import needs
from tests.benchmarks.fixtures import in_process, report, seconds_of, timed
from tests.kueue.timed import record
from tests.support import builders as b
from tests.support import scenes as s
from tests.support import traces
from tests.support.sandbox import kueue
from tests.support.sandbox.processes import SCRIPTS
from tests.support.states import KINDS, NOW

QUEUES, COHORTS, EACH = 200, 20, 25


def full_cluster(**config):
    """One tree, in which half the queues borrow what the others leave."""
    objects = [*s.basics(**config), *(b.cohort(f"c{n}", "org") for n in range(COHORTS))]
    for n in range(QUEUES):
        *own, queue = s.team(
            f"t{n}", EACH * 2 + (10 if n % 2 else -10), preemption=s.LOWER | s.RECLAIM
        )
        queue["spec"]["cohortName"] = f"c{n % COHORTS}"
        objects += [*own, queue]
        for m in range(EACH):
            objects += s.running(f"w{m}", f"t{n}", 2, "low" if m % 2 else None, minute=m)
    return objects


def measure():
    def read(path):
        state = SnapshotSource(str(path)).state(partial(needs.submission, namespaces=["t1"]))
        return [each.usage for each in state.workloads]

    with tempfile.TemporaryDirectory() as folder:
        snapshot, job = Path(folder, "cluster.json"), Path(folder, "job.json")
        job.write_text(json.dumps(s.cluster("mine", "t1", 8)))
        check = partial(in_process, "check", "-f", job, "--snapshot", snapshot, "-o", "json")
        for name, config in (("classical", {}), ("fair sharing", {"fairSharing": {}})):
            header = {"format": 1, "capturedAt": NOW, "kinds": KINDS}
            snapshot.write_text(
                json.dumps({"kind": "List", "items": full_cluster(**config), "raykueue": header})
            )
            if len(json.loads(check())["items"][0]["preempts"]) != 4:
                raise RuntimeError("check gave a wrong answer")
            rounds = [(seconds_of(partial(read, snapshot)), seconds_of(check)) for _ in range(7)]
            reading, checking = map(statistics.median, zip(*rounds, strict=True))
            report("reading 5,000 admitted Workloads in 200 queues", reading, "s")
            report(f"check of a job that preempts, {name}", checking, "s", reading)


def measure_replay():
    """With a Kueue binary, it also runs the same load on that, which takes many minutes."""
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for scale in (0.1, 1, 10):
            set_up, arrivals = traces.baseline(scale)
            queues, trace = Path(folder, "queues.json"), Path(folder, "trace.csv")
            queues.write_text(json.dumps({"kind": "List", "items": set_up}))
            with trace.open("w") as file:
                rows = (each._replace(cpu=each.cpu // 1000) for each in arrivals)
                csv.writer(file).writerows([TracedJob._fields, *rows])
            command = [
                SCRIPTS / "kubectl-raykueue",
                "simulate",
                "--offline",
                "-f",
                queues,
                "--trace",
                trace,
            ]
            [measured] = timed([command], 1 if scale > 1 else 3)
            for n, unit in enumerate(("s", "MiB")):
                report(
                    f"replay of {len(arrivals):,} jobs",
                    measured[n],
                    unit,
                    figures[-1][n] if figures else None,
                )
            figures.append(measured)
    if kueue.BINARY:
        seconds = record("baseline", 0)["events"][-1][0]
        report("the 15,000 on real Kueue", seconds, "s")
        report("their replay", figures[1][0], "s", seconds)
