"""The one sum, held to a slow count by the hour."""

import math
import random
import tracemalloc
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from raykueue.history import job_counts
from raykueue.history.quota import Quota
from raykueue.history.runs import Gap, Held, Run
from raykueue.views.bounds import Figure
from raykueue.views.usage import usage_in
from raykueue.views.usage_report import Key, Period, Report

HOURS = range(60)
QUEUES, FLAVORS = "abc", ("a100", "h100")


def at(hour):
    return datetime(2025, 11, 1, tzinfo=UTC) + timedelta(hours=hour)


def run(job, start, end, gpus=1, **more):
    return Run(job, "ns", "a", "ann", at(start), at(end), {"a100": Held(gpus)}, **more)


FOUR = Quota("ClusterQueue", "a", "org", {"a100": 4})


def report(runs, by="queue", quotas=(FOUR,), namespace=None, **options):
    keys = [Key(key) for key in by.split(",")]
    period = Period(at(0), at(len(HOURS)))
    return usage_in(iter(runs), period, keys, namespace, quotas, source="log", **options)


def some_quotas(chance):
    for kind, name in [*(("ClusterQueue", queue) for queue in QUEUES), ("Cohort", "x")]:
        times = [None, *map(at, sorted(chance.sample(HOURS, 2))), None]
        for index in range(3):
            parent = "" if kind == "Cohort" else chance.choice(["x", "y", ""])
            gpus = {flavor: chance.randrange(6) for flavor in FLAVORS}
            yield Quota(kind, name, parent, gpus, times[index], times[index + 1])


def some_runs(chance):
    for _ in range(40):
        job, start = chance.randrange(15), chance.randrange(-10, 65)
        flavors = chance.sample(FLAVORS, chance.randint(1, 2))
        yield Run(
            f"uid-{job}",
            f"ns-{job % 2}",
            QUEUES[job % 3],
            f"user-{job % 4}",
            at(start),
            at(start + chance.randint(1, 20)),
            {flavor: Held(chance.randint(1, 4), 500) for flavor in flavors},
            wait=chance.choice([None, 0, chance.randrange(900)]),
            was_preempted=chance.random() < 0.3,
            name=f"job-{job}",
            is_idle=chance.random() < 0.3,
            computing=chance.choice([None, chance.random()]),
        )


def counted_by_the_hour(runs, quotas, keys, namespace):
    sums, jobs, queues = defaultdict(Counter), defaultdict(set), defaultdict(set)
    waits = defaultdict(dict)
    by_cohort = "cohort" in keys and "queue" not in keys
    owned = []
    for hour in map(at, HOURS):
        now = [it for it in quotas if (it.start or hour) <= hour < (it.end or at(999))]
        cohorts = {it.name: it.name if it.kind == "Cohort" else it.parent for it in now}
        owned += [(it.name, cohorts[it.name], *pair) for it in now for pair in it.gpus.items()]
        running = [it for it in runs if it.start <= hour < it.end]

        def beyond(owners, flavor, now=now, running=running):
            held = sum(
                it.held.get(flavor, Held()).gpus for it in running if it.cluster_queue in owners
            )
            return max(0, 1 - sum(it.gpus[flavor] for it in now if it.name in owners) / held)

        for it in running:
            cohort, pool = cohorts[it.cluster_queue], [it.cluster_queue]
            if by_cohort and cohort:
                pool = [name for name in cohorts if cohorts[name] == cohort]
            for flavor, held in it.held.items() if namespace in (None, it.namespace) else ():
                every = it.namespace, it.cluster_queue, cohort or "(no cohort)", flavor, it.user
                named = dict(zip(Key, (*every, it.name), strict=True))
                row = tuple(named[key] for key in keys)
                sums[row].update(
                    gpus=held.gpus,
                    cpus=held.millicores / 1000,
                    borrowed=held.gpus * beyond(pool, flavor),
                    own=held.gpus * (1 - beyond(cohorts if keys == ["flavor"] else pool, flavor)),
                    lost=held.gpus * it.was_preempted,
                    idle=held.gpus * it.is_idle,
                    measured=held.gpus * (it.computing is not None),
                    computed=held.gpus * (it.computing or 0),
                )
                jobs[row].add(it.job)
                queues[row].add(it.cluster_queue)
                if it.start == hour and it.wait is not None:
                    waits[row].setdefault(it.job, {})[id(it)] = it.wait
    for row, own in sums.items():
        named = dict(zip(keys, row, strict=True))
        quota = sum(
            gpus
            for name, cohort, flavor, gpus in owned
            if by_cohort or keys == ["flavor"] or name in queues[row]
            if named.get("cohort") in (None, cohort or "(no cohort)")
            if named.get("flavor") in (None, flavor)
        )
        waited = sorted(sum(each.values()) for each in waits[row].values())
        yield (
            row,
            [
                len(jobs[row]),
                *(own[name] for name in ("gpus", "cpus", "borrowed", "lost", "idle")),
                own["own"] / quota if quota else None,
                own["computed"] / own["measured"] if own["measured"] else None,
                sum(waited) / len(waited) if waited else None,
                waited[math.ceil(len(waited) * 0.95) - 1] if waited else None,
            ],
        )


def figures(row):
    fields = (
        "jobs gpu_hours cpu_hours borrowed lost idle own_quota_used computed mean_wait p95_wait"
    )
    return [getattr(row, field) for field in fields.split()]


@pytest.mark.parametrize("seed", range(60))
def test_every_figure_is_what_a_count_by_the_hour_gives(seed, monkeypatch):
    monkeypatch.setattr(job_counts, "_BATCH", 7)
    chance = random.Random(seed)
    runs, quotas = list(some_runs(chance)), list(some_quotas(chance))
    keys = [list(Key)[seed % 6]] if seed < 24 else chance.sample(list(Key), chance.randint(2, 3))
    namespace = chance.choice([None, None, "ns-0"])
    chance.shuffle(quotas)
    rows = report(runs, ",".join(keys), quotas, namespace, with_curves=True).rows
    expected = dict(counted_by_the_hour(runs, quotas, keys, namespace))
    assert {row.names for row in rows} == expected.keys()
    for row in rows:
        values = [figure and figure.value for figure in figures(row)]
        assert values == pytest.approx(expected[row.names], abs=1e-6)
        assert sum(row.gpu_curve) * 60 / 96 == pytest.approx(row.gpu_hours.value)
        assert not any(it.bound for it in figures(row) if it and it is not row.computed)


@pytest.mark.parametrize("seed", range(30))
def test_the_truth_lies_within_the_range_of_what_is_in_doubt(seed):
    chance = random.Random(seed)
    truth, quotas = list(some_runs(chance))[: 3 + seed], list(some_quotas(chance))

    def blurred(it):
        if chance.random() < 0.2:
            late = timedelta(hours=chance.randrange(5))
            window = it.start - late, it.end + late
            return it._replace(start=it.start + late, end=it.end + late, window=window)
        if chance.random() < 0.2:
            more = {name: Held(held.gpus + 2, 500) for name, held in it.held.items()}
            return it._replace(held=more, least_held=it.held)
        return it

    by = chance.choice(["queue", "cohort", "job"])
    rows = {row.names: row for row in report(map(blurred, truth), by, quotas).rows}
    for true in report(truth, by, quotas).rows:
        for field in ("gpu_hours", "borrowed", "lost", "idle"):
            figure, value = getattr(rows[true.names], field), getattr(true, field).value
            least, most = (figure.least, figure.most) if figure.bound else [figure.value] * 2
            assert least - 1e-6 <= value <= most + 1e-6


def test_what_was_not_measured_is_unknown_or_marked():
    unmeasured, measured = run("1", 0, 3), run("2", 0, 1, is_idle=True, computing=0.5)
    rows = [report(runs).rows[0] for runs in ([unmeasured], [measured], [unmeasured, measured])]
    assert [(row.idle, row.computed, row.measured_hours) for row in rows] == [
        (None, None, None),
        (Figure(1), Figure(0.5), 1),
        (Figure(1, "atLeast", 1, 4), Figure(0.5, "estimate"), 1),
    ]


def test_a_time_with_no_record_of_quota_leaves_what_was_borrowed_open():
    quotas = [msgspec.structs.replace(FOUR, start=at(10))]
    early, both = report([run("early", 0, 5, 6), run("both", 8, 12, 6)], "job", quotas).rows
    assert (early.borrowed, early.own_quota_used) == (None, None)
    assert both.borrowed == Figure(4, "atLeast", 4, 16)
    assert both.own_quota_used == Figure(pytest.approx(8 / 200), "estimate")


def test_a_gap_marks_every_team_and_only_the_jobs_that_it_may_hide():
    gaps = [Gap(at(-9), at(-8)), Gap(at(21), at(23)), Gap(at(20), at(22)), Gap(at(59), at(70))]
    known = {"wait": 0, "is_idle": False, "computing": 1}
    runs = [
        run("before", 0, 5, **known),
        run("evicted", 0, 5, was_preempted=True, **known),
        run("through", 10, 30, **known),
        run("waited", 30, 35, **known | {"wait": 36000}),
        run("after", 30, 35, **known),
    ]
    whole = report(runs, gaps=gaps)
    assert whole.gaps == [Gap(at(20), at(23)), Gap(at(59), at(60))]
    assert [it.bound for it in figures(whole.rows[0])] == ["atLeast"] * 7 + ["estimate"] * 3
    marked = {row.job.uid for row in report(runs, "job", gaps=gaps).rows if row.gpu_hours.bound}
    assert marked == {"evicted", "through", "waited"}
    assert report(runs, gaps=gaps[:1]) == report(runs)


def test_a_report_goes_to_json_and_back():
    runs = [run("1", 0, 3, 6, is_partial=True, wait=5), run("2", 1, 2, window=(at(0), at(9)))]
    sent = report(runs, "queue,job", gaps=[Gap(at(1), at(2))], with_curves=True)
    assert msgspec.json.decode(msgspec.json.encode(sent), type=Report) == sent


def test_a_run_leaves_about_a_hundred_bytes_behind():
    tracemalloc.start()
    kept = []

    def runs():
        yield from (run(f"job-{number}", 0, 1, wait=1) for number in range(5000))
        kept.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()

    assert report(runs()).rows[0].jobs == Figure(5000)
    assert kept[0] < 5000 * 100
