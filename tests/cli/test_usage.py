"""`usage` counts what was really held, from a cluster and from the monitor's log."""

import csv
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from raykueue.client.prometheus import Prometheus, Reply, Series
from raykueue.history.runs import Held, Run
from raykueue.watch.run_lines import line_of
from tests.support import builders as b
from tests.support import scenes as s

NOVEMBER = datetime(2025, 11, 1, tzinfo=UTC)
SET_UP = [*s.basics(), *s.team("a", 4), *s.team("b", 4)]


def run(team, start, hours, gpus, **more):
    began = NOVEMBER + timedelta(hours=start)
    held = {"a100": Held(gpus, 2000)}
    return Run(
        f"{team}{start}", team, team, "", began, began + timedelta(hours=hours), held
    )._replace(**more)


@pytest.fixture
def from_log(plugin, saved, tmp_path):
    def call(runs, *flags, lead="", set_up=SET_UP):
        lines = (
            {"time": it.end.isoformat(), "event": "ran", "name": it.name, "uid": it.job}
            | line_of(it)
            for it in runs
        )
        first = {"time": min(it.start for it in runs).isoformat(), "event": "listening"}
        text = "".join(f"{lead}{json.dumps(it)}\n" for it in (first, *lines))
        (path := tmp_path / "log").write_text(text)
        return plugin(
            "usage", "-A", "--log", path, "--snapshot", saved(*set_up, whole=True), *flags
        )

    return call


def test_a_cluster_counts_each_run_of_preempted_work_and_no_time_limit(plugin, saved):
    job, workload = s.running("again", "a", 6, minute=30)
    workload["spec"]["maximumExecutionTimeSeconds"] = 36000
    workload["status"]["accumulatedPastExecutionTimeSeconds"] = 600
    workload["status"]["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": 1}]}
    workload["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    where = "-A", "--snapshot", saved(*SET_UP, job, workload, whole=True)
    answer = plugin("usage", *where, "-o", "json").data
    [row] = answer["items"]
    assert (row["jobs"], row["gpuHours"], row["lostGpuHours"], row["meanWait"]) == (1, 4, 1, 1200)
    assert (row["borrowedGpuHours"], row["ownQuotaUsed"]) == (pytest.approx(4 / 3), 1)
    assert (answer["covers"]["from"], answer["covers"]["to"]) == (
        "2026-01-01T00:20:00Z",
        "2026-01-01T01:00:00Z",
    )
    [traced] = csv.DictReader(plugin("status", *where, "-o", "csv").out.splitlines())
    assert (traced["duration"], traced["earlier"], traced["estimate"]) == ("2400", "600", "35400")


def test_deactivated_work_holds_no_quota_while_its_pods_stop(plugin, saved):
    job, workload = s.running("late", "a", 6, minute=0)
    evicted, stopped = "2026-01-01T00:30:00Z", "2026-01-01T00:40:00Z"
    workload["spec"]["active"] = False
    workload["status"] = {
        "accumulatedPastExecutionTimeSeconds": 2400,
        "conditions": [
            b.condition(
                "Evicted", reason="DeactivatedDueToMaximumExecutionTimeExceeded", at=evicted
            ),
            b.condition("Admitted", "False", at=stopped),
        ],
    }
    where = "-A", "--snapshot", saved(*SET_UP, job, workload, whole=True)
    assert plugin("usage", *where, "-o", "json").items[0]["gpuHours"] == 3


@pytest.mark.parametrize(
    ("flags", "hours"),
    [
        ((), 2 * 30),
        (("--since", "2025-11"), 2 * 20),
        (("--since", "2025-10"), 2 * 10),
        (("--since", "2025-10-31", "--until", "2025-10-31"), 2 * 10),
        (("--until", "20251031"), 2 * 10),
        (("--since", "20251101", "--until", "20251101"), 2 * 20),
        (("--until", "2025-W44-5"), 2 * 10),
        (("--since", "2025-11-01T12:00:00+02:00"), 2 * 10),
    ],
)
def test_only_the_part_within_the_period_counts(from_log, flags, hours):
    [row] = from_log([run("a", -10, 30, 2)], *flags, "-o", "json").items
    assert row["gpuHours"] == hours


@pytest.mark.parametrize(
    ("by", "hours"),
    [("queue", {"a": 6, "b": 1}), ("cohort", {"org": 7}), ("user", {"ann": 2, "(not known)": 5})],
)
def test_rows_are_grouped_and_a_line_counts_once(from_log, by, hours):
    runs = [run("a", 0, 1, 2, user="ann"), run("a", 1, 1, 4), run("b", 0, 1, 1)]
    rows = from_log(runs * 2, "--by", by, "-o", "json", lead="[pod/monitor] ").items
    assert {row["name"]: row["gpuHours"] for row in rows} == hours


def test_names_stay_text_in_a_page_and_in_a_sheet(from_log):
    runs = [run("a", 0, 1, 1, user="<script>alert(1)</script>"), run("a", 1, 1, 1, user="=1+1")]
    page = from_log(runs, "--by", "user", "-o", "html").out
    assert ("<script" in page, "&lt;script&gt;alert" in page, "http://" in page) == (
        False,
        True,
        False,
    )
    assert "\n'=1+1," in from_log(runs, "--by", "user", "-o", "csv").out


@pytest.mark.parametrize(
    "flags",
    [
        ("--since", "last week"),
        ("--since", "2025-13"),
        ("--since", "20251101112"),
        ("--since", "1d", "--until", "2d"),
    ],
)
def test_a_period_that_cannot_be_read_is_refused(from_log, flags):
    assert from_log([run("a", 0, 1, 1)], *flags).status == 2


def test_a_run_that_starts_as_the_period_ends_is_not_in_it(from_log):
    runs = [run("a", -2, 1, 1), run("a", 0, 1, 1, wait=900), run("b", 0, 1, 1)]
    rows = from_log(runs, "--since", "2025-10", "-o", "json").items
    assert [(row["name"], row["jobs"], row["meanWait"]) for row in rows] == [("a", 1, 0)]


def test_a_duration_counts_back_from_the_snapshot(from_log, plugin, saved):
    until_the_snapshot = run("a", 0, 61 * 24 + 1, 1)
    assert from_log([until_the_snapshot], "--since", "2h", "-o", "json").items[0]["gpuHours"] == 2
    where = "-A", "--snapshot", saved(*SET_UP, *s.running("job", "a", 4), whole=True)
    flags = "--since", "30m", "--until", "2026-01-01T00:45:00Z", "-o", "json"
    assert plugin("usage", *where, *flags).items[0]["gpuHours"] == 1


def shared(gpus, parent=None):
    """Return the two teams, in a Cohort that has GPUs of its own."""
    groups = [b.resource_group(a100={b.GPU: gpus})]
    others = (obj for obj in SET_UP if obj["kind"] != "Cohort")
    return [*others, b.cohort("org", parent, groups=groups)]


@pytest.mark.parametrize(
    ("by", "set_up", "held", "borrowed", "own"),
    [
        ("queue", SET_UP, 8, 4, 1),
        ("cohort", SET_UP, 8, 0, 1),
        ("cohort", SET_UP, 6, 0, 0.75),
        ("cohort", shared(8), 12, 0, 0.75),
        ("cohort", shared(2, "company"), 13, 3, 1),
        ("flavor", SET_UP, 8, 4, 1),
        ("flavor", shared(8), 12, 8, 0.75),
    ],
)
def test_what_is_lent_within_a_row_is_its_own(
    from_log, from_prometheus, by, set_up, held, borrowed, own
):
    flags = "--by", by, "-o", "json"
    rates = {"used": [("a", held)], "borrowed": [("a", held - 4)], "unused": [("b", 4)]}
    for answer in (
        from_log([run("a", 0, 1, held)], *flags, set_up=set_up),
        from_prometheus(rates, *flags, set_up=set_up),
    ):
        [row] = answer.items
        figures = row["gpuHours"], row["borrowedGpuHours"], row["ownQuotaUsed"]
        assert figures == pytest.approx((held, borrowed, own), rel=0.001)


@pytest.fixture
def from_prometheus(plugin, saved, monkeypatch):
    """Return a function that asks for the snapshot's last hour, in which the rates were steady."""

    def call(rates, *flags, set_up=SET_UP, resource=b.GPU, up=1):
        def ask(_, route, query, time=0, start=0, end=0, step=1):
            times = [start + n * step for n in range(round((end - start) / step) + 1)]
            if "up_to_date" in query:
                return Reply(
                    [Series({}, [(at, at if "timestamp" in query else up) for at in times])], []
                )
            name, window = re.search(r"raykueue_(\w+)_resource.*\[(\d+)s", query).groups()
            labels = {"flavor": "a100", "resource": resource}
            series = [
                Series(
                    labels | {"cluster_queue": queue, "namespace": queue},
                    [(time, rate * int(window))] if time else [(at, rate) for at in times],
                )
                for queue, rate in rates.get(name, ())
            ]
            return Reply(series, [])

        monkeypatch.setattr(Prometheus, "_ask", ask)
        source = "--prometheus", "http://prometheus.invalid", "--since", "1h", "--until", "0s"
        return plugin("usage", "-A", *source, "--snapshot", saved(*set_up, whole=True), *flags)

    return call


@pytest.mark.parametrize(
    ("device_class", "up", "figure"),
    [
        ("gpu.nvidia.com", 1, (2, None)),
        ("gpu.nvidia.com", 0.5, (2, "atLeast")),
        ("cards.example.com", 1, (0, "atLeast")),
    ],
)
def test_prometheus_knows_an_admins_name_for_gpus(from_prometheus, device_class, up, figure):
    mappings = [{"name": "big", "deviceClassNames": [device_class]}]
    set_up = [*s.basics(resources={"deviceClassMappings": mappings}), *s.team("a", 4)]
    answer = from_prometheus(
        {"used": [("a", 2)]}, "-o", "json", set_up=set_up, resource="big", up=up
    )
    [row] = answer.items
    assert (row["gpuHours"], row["gpuHoursBound"]) == figure
    assert answer.data["covers"]["from"] == "2026-01-01T00:00:00Z"


def test_a_logged_run_is_counted_at_each_of_its_sizes(from_log):
    changes = [(NOVEMBER + timedelta(hours=1), {"a100": Held(2)})]
    seen = run("a", 0, 3, 8, changes=changes, was_preempted=True)
    unseen = run("b", 0, 3, 8, changes=changes, least_held={"a100": Held(2)})
    keys = "gpuHours", "gpuHoursBound", "leastGpuHours", "borrowedGpuHours", "lostGpuHours"
    rows = sorted(from_log([seen, unseen], "-o", "json").items, key=lambda row: row["name"])
    assert [[row[key] for key in keys] for row in rows] == [
        [12, None, None, 4, 12],
        [12, "atMost", 6, 4, 0],
    ]


def test_quota_under_a_name_that_is_not_understood_is_not_taken_for_none(from_log):
    queue = b.cluster_queue("a", groups=[b.resource_group(a100={"big": 8})])
    [row] = from_log([run("a", 0, 1, 8)], "-o", "json", set_up=[queue]).items
    assert (row["gpuHours"], row["borrowedGpuHours"], row["ownQuotaUsed"]) == (8, None, None)
