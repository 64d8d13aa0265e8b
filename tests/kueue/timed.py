"""Runs a trace on real Kueue, by the clock, and sets that beside its replay.

    python -m tests.kueue.timed mixed|stepped|baseline FILE [SEED]     records, and then compares
    python -m tests.kueue.timed compare FILE

It needs RAYKUEUE_TEST_KUEUE and RAYKUEUE_TEST_DATA. The jobs are bare Workloads, and this
plays their controller: it finishes each after its time, and stops one that is preempted.
"""

import heapq
import json
import lzma
import queue
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from raykueue.client.informer import Informer
from raykueue.errors import ApiError
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.k8s import resources
from raykueue.k8s.objects import condition, dig, name_of
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import traces
from tests.support.sandbox import crds, store
from tests.support.sandbox.control_plane import ControlPlane, exit_on_signals
from tests.support.sandbox.kueue import Kueue


def workload_of(row):
    requests = {name: size for name, size in ((b.GPU, row.gpu), ("cpu", row.cpu // 1000)) if size}
    pod_sets = [{"name": "main", "count": row.workers, "template": b.pod_template(requests)}]
    spec = {"queueName": row.queue, "priority": row.priority, "podSets": pod_sets}
    return b.make(b.KUEUE, "Workload", row.name, row.namespace, spec=spec)


def run(plane, arrivals, step=0):
    """Each event is its time, its type and the job's name.

    With a step, times are rounded down to it. Kueue's second of delay then does not add up, much as
    it would not count beside jobs that take hours.
    """
    changes, events, rows = queue.Queue(), [], {each.name: each for each in arrivals}
    informer = Informer(plane.api, resources.WORKLOADS, changes.put).start()
    informer.tried.wait()
    due, running, ended = (
        [(each.submit + step / 10, "Submitted", each.name) for each in arrivals],
        {},
        set(),
    )
    heapq.heapify(due)

    def set_conditions(name, *conditions, **status):
        # A stale write is refused, so that it cannot undo what Kueue has done since.
        while True:
            obj = store.read(plane, workload_of(rows[name]))
            kinds = {each["type"] for each in conditions}
            kept = [each for each in obj["status"]["conditions"] if each["type"] not in kinds]
            change = {"status": {"conditions": [*kept, *conditions], **status}}
            change["metadata"] = {"resourceVersion": obj["metadata"]["resourceVersion"]}
            try:
                return store.patch(plane, obj, change, "/status")
            except ApiError as error:
                if error.status != 409:
                    raise

    def said(kind, status, reason):
        return b.condition(kind, status, reason, at=timestamp(datetime.now(UTC)))

    started, writes = time.monotonic(), []
    with ThreadPoolExecutor(8) as pool:
        while len(ended) < len(rows):
            now = time.monotonic() - started
            while due and due[0][0] <= now:
                at, kind, name = heapq.heappop(due)
                if kind == "Submitted":
                    writes.append(pool.submit(store.create, plane, workload_of(rows[name])))
                elif running.get(name) == at:
                    ended.add(name)
                    events.append((at, "Finished", name))
                    writes.append(
                        pool.submit(set_conditions, name, said("Finished", "True", "Succeeded"))
                    )
            try:
                obj = changes.get(timeout=min(1, max(0, due[0][0] - now)) if due else 1)
            except queue.Empty:
                # This raises the error of a write that failed, without which the run would hang.
                writes = [each for each in writes if not (each.done() and each.result())]
                continue
            name, now = name_of(obj), time.monotonic() - started
            now -= now % step if step else 0
            is_held, is_evicted = dig(obj, "status", "admission"), condition(obj, "Evicted")
            if name in ended:
                continue
            if is_held and not is_evicted and name not in running:
                running[name] = now + rows[name].duration
                events.append((now, "Admitted", name))
                heapq.heappush(due, (running[name], "Finished", name))
            elif is_held and is_evicted and running.pop(name, None):
                events.append((now, "Preempted", name))
                released = (
                    said("QuotaReserved", "False", "Pending"),
                    said("Admitted", "False", "NoReservation"),
                    said("Requeued", "True", "Preempted"),
                )
                writes.append(pool.submit(set_conditions, name, *released, admission=None))
    informer.stop()
    return events


def record(shape, seed):
    set_up, arrivals = traces.baseline() if shape == "baseline" else getattr(traces, shape)(seed)
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        # Kueue's own test lifts the client's rate limit too.
        Kueue(plane, fairSharing=None, clientConnection={"qps": 1000, "burst": 2000})
        for obj in set_up:
            store.create(plane, obj)
        return {
            "setUp": set_up,
            "arrivals": arrivals,
            "events": run(plane, arrivals, traces.STEP * (shape == "stepped")),
        }


def main(shape, file, seed="0"):
    exit_on_signals()
    if shape != "compare":
        Path(file).write_bytes(lzma.compress(json.dumps(record(shape, int(seed))).encode()))
    recorded = json.loads(lzma.decompress(Path(file).read_bytes()))
    arrivals = [TracedJob(*each) for each in recorded["arrivals"]]
    print(f"Kueue ran {len(arrivals)} jobs in {recorded['events'][-1][0]:.0f} s")
    if len(arrivals) < 1000:
        print(
            json.dumps(traces.compared(recorded["setUp"], arrivals, recorded["events"]), indent=1)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
