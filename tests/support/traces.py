"""Traces with their set-ups, and how far a replay agrees with what Kueue did."""

import random
import statistics
from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime, timedelta

from raykueue.forecast.expected_starts import expected_starts
from raykueue.forecast.replaying.replay import replay
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.forecast.simulator.simulation import Simulation
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.states import state_of

STEP = 4
START = datetime(2026, 1, 1, tzinfo=UTC)


def mixed(seed, jobs=240):
    """Three teams that lend, reclaim and preempt, with a little more work than quota."""
    chance, policy = random.Random(seed), {"preemption": s.LOWER | s.RECLAIM}
    set_up = [
        b.flavor("a100"),
        b.cohort("org"),
        *(it for n in "abc" for it in s.team(n, 16, **policy)),
    ]
    times = sorted(chance.sample(range(0, jobs * 3, 2), jobs))
    return set_up, [
        TracedJob(
            f"job-{n}",
            chance.choice("aabc"),
            "main",
            at,
            chance.randrange(30, 90),
            chance.choice([0, 0, 0, 100]),
            chance.choice([1, 2, 2, 4, 4, 8]),
            1,
        )
        for n, at in enumerate(times)
    ]


def stepped(seed):
    """The same kind of load, with everything on a multiple of STEP, and one arrival to a step."""
    set_up, arrivals = mixed(seed, 210)
    return set_up, [
        each._replace(submit=STEP * n, duration=each.duration // STEP * STEP)
        for n, each in enumerate(arrivals)
    ]


def baseline(scale=1):
    """The shape of Kueue's own `test/performance/scheduler` baseline."""
    quota = [b.resource_group(standard={"cpu": {"nominalQuota": 20, "borrowingLimit": 100}})]
    set_up, arrivals = [b.flavor()], []
    for n in range(30):
        name = f"team{n}"
        set_up += [b.namespace(name), b.local_queue("main", name, name)]
        set_up.append(
            b.cluster_queue(name, f"cohort{n // 6}", groups=quota, preemption=s.LOWER | s.RECLAIM)
        )
        for count, every, runs, priority, cpu in (
            (350, 0.1, 0.2, 50, 1),
            (100, 0.5, 0.5, 100, 5),
            (50, 1.2, 1, 200, 20),
        ):
            arrivals += (
                TracedJob(
                    f"w{n}-{priority}-{m}",
                    name,
                    "main",
                    round(m * every, 1),
                    runs,
                    priority,
                    cpu=cpu * 1000,
                )
                for m in range(round(count * scale))
            )
    return set_up, arrivals


def compared(set_up, arrivals, events):
    result = replay(state_of(set_up), arrivals)
    ours = [(at, event.type, event.workload.owner.name) for at, event in result.events]
    waits = [_mean_waits(arrivals, each) for each in (events, ours)]
    errors = list(_start_errors(set_up, arrivals, events))
    return {
        "preemptions": [sum(kind == "Preempted" for _, kind, _ in each) for each in (events, ours)],
        "sameOrder": _in_same_order(events, ours),
        "meanWaits": {name: [round(each[name], 1) for each in waits] for name in sorted(waits[0])},
        "estimates": len(errors),
        "medianError": round(statistics.median(abs(error) for error, _ in errors), 1),
        "medianWaitLeft": round(statistics.median(left for _, left in errors), 1),
    }


def _in_same_order(real, ours):
    """The largest share of first admissions that are in one order. A tie may go either way."""
    when = {name: at for at, kind, name in reversed(ours) if kind == "Admitted"}
    tails = []
    for turn, name in enumerate(
        dict.fromkeys(name for _, kind, name in real if kind == "Admitted")
    ):
        index = bisect_left(tails, key := (when[name], turn))
        tails[index : index + 1] = [key]
    return round(len(tails) / len(when), 3)


def _mean_waits(arrivals, events):
    rows, totals = {each.name: each for each in arrivals}, Counter()
    since = {each.name: each.submit for each in arrivals}
    for at, kind, name in events:
        totals[rows[name].namespace] += (at - since[name]) * (kind == "Admitted")
        since[name] = at
    return {
        name: totals[name] / count
        for name, count in Counter(it.namespace for it in arrivals).items()
    }


def _start_errors(set_up, arrivals, events):
    """Once a minute, the estimate for each waiting job less its real start, and the wait left."""
    for now in range(180, int(events[-1][0]), 60):
        workloads = [_as_of(now, each, events) for each in arrivals if each.submit <= now]
        clock = b.with_metadata(b.namespace("now"), creationTimestamp=_time(now))
        state = state_of([*set_up, clock, *workloads])
        waiting = [each for each in state.workloads if each.state == "Queued"]
        for workload, start in expected_starts(
            Simulation(state), lambda state=state: Simulation(state), waiting
        ).items():
            real = next(
                at
                for at, kind, name in events
                if (kind, name) == ("Admitted", workload.name) and at > now
            )
            yield (start.at - START).total_seconds() - real, real - now


def _as_of(now, row, events):
    own = [(kind, _time(at)) for at, kind, name in events if name == row.name and at <= now]
    pod_sets = [{"name": "main", "count": row.workers, "template": s.gpu_pod()}]
    spec = {"queueName": row.queue, "priority": row.priority, "podSets": pod_sets}
    obj = b.with_metadata(
        b.make(b.KUEUE, "Workload", row.name, row.namespace, spec=spec),
        creationTimestamp=_time(row.submit),
        uid=row.name,
    )
    if own and own[-1][0] != "Preempted":
        status = b.admitted(
            row.namespace, [at for kind, at in own if kind == "Admitted"][-1], {b.GPU: row.workers}
        )
        status["admission"]["podSetAssignments"][0]["flavors"] = {b.GPU: "a100"}
        status["conditions"] += [b.condition("Finished", at=own[-1][1])] * (
            own[-1][0] == "Finished"
        )
        obj["status"] = status
    return obj


def _time(seconds):
    return timestamp(START + timedelta(seconds=seconds))
