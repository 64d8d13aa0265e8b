"""No tenant can harm another, or learn the names of another's work."""

import random
import re

import pytest

from kubectl_raykueue.sources.snapshot import SnapshotSource
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.k8s.objects import dig
from raykueue.reads import diagnosis_needs
from raykueue.state.work import joined_work
from raykueue.watch.monitor_events import report_of
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.odd_objects import neighbours, odd_objects
from tests.support.sandbox.chart import ROOT
from tests.support.states import state_of

CASES = ROOT / "tests/cases"


@pytest.mark.parametrize("seed", range(10))
def test_odd_objects_cost_a_neighbour_no_answer(plugin, saved, seed):
    def answers(path):
        def data(*words):
            ran = plugin(*words, "-o", "json", "--snapshot", path)
            assert ran.status == 0 or words == ("doctor",), ran.err
            return ran.data

        for words in (["capacity"], ["cohorts"], ["snapshot"], ["snapshot", "-n", "calm"]):
            data(*words)
        doctor = [row["message"] for row in data("doctor")["items"]]
        assert not [message for message in doctor if re.match("not checked: .* odd/", message)]
        lists = [data(command, "-A")["items"] for command in ("status", "queued", "queues")]
        for row in lists[0]:
            data("why", f"{row['kind']}/{row['name']}", "-n", row["namespace"])
        why = data("why", "waits", "-n", "calm")
        own = [why, *(row for rows in lists for row in rows if row["namespace"] == "calm")]
        # Any work that waits in another queue of the cohort turns a bound into an estimate.
        starts = [dig(row, "expectedStart", "at") for row in own]
        return starts, [row | {"expectedStart": None} for row in own]

    objects = neighbours()
    uid = next(it["metadata"]["uid"] for it in objects if it["metadata"]["name"] == "waits")
    odd = [obj for each in odd_objects(random.Random(seed), "odd", uid, 12) for obj in each]
    assert answers(saved(*objects, *odd, whole=True)) == answers(saved(*objects, whole=True))


def limit_range(namespace, **limit):
    spec = {"limits": [{"type": "Container", **limit}]}
    return b.make("v1", "LimitRange", "vast", namespace, spec=spec)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("", None),
        (
            "couldn't assign flavors to pod set workers: insufficient unused quota for "
            "nvidia.com/gpu in flavor t4, 1 more needed",
            "WaitingForQuota",
        ),
    ],
)
def test_the_answer_that_an_unreadable_object_costs_says_why(plugin, saved, said, cause):
    status = {"conditions": [b.condition("QuotaReserved", "False", "Pending", said)]}
    objects = *s.waiting("mine", "odd", 1, status=status), limit_range("odd", max={"cpu": "1e102"})
    path = saved(*neighbours(), *objects, whole=True)
    why = plugin("why", "mine", "-n", "odd", "-o", "json", "--snapshot", path).data
    reason = "LimitRange odd/vast: spec.limits[0].max.cpu: '1e102' is out of range"
    assert (why["cause"], reason in why["message"]) == (cause, True)
    listed = plugin("status", "-A", "--snapshot", path)
    assert (listed.status, reason in listed.err) == (0, True)


def test_quota_too_large_to_count_is_unlimited_as_in_kueue(plugin, saved):
    path = saved(*s.basics(), *s.team("a", "1e102"), *s.waiting("large", "a", 99), whole=True)
    [row] = plugin("status", "-o", "json", "--snapshot", path).items
    assert row["cause"] == "KueueNotRunning"


def test_an_event_names_no_owner_of_pods_in_another_namespace():
    source = SnapshotSource(str(CASES / "monitor-leak.json"))
    state = source.state(diagnosis_needs.everything)
    [work] = joined_work(state, "lab")
    row = Diagnoser(state, is_discreet=True).diagnose(work)
    report = report_of(state, row)
    assert "StatefulSet" in Diagnoser(state).diagnose(work).explanation.message
    assert "StatefulSet" not in report.message
    assert "work of another namespace" in report.message


def test_a_snapshot_from_before_the_history_keeps_the_monitors_answer_but_no_forged_one(plugin):
    ran = plugin("why", "b", "-n", "lab", "-o", "json", "--snapshot", CASES / "forged.json")
    assert (ran.data["cause"], ran.data["message"]) == ("WaitingForQuota", "True answer.")


def test_a_condition_from_the_future_does_not_move_the_time_of_a_saved_list(saved):
    future = {"conditions": [b.condition("Evicted", at="2999-01-01T00:00:00Z")]}
    path = saved(*s.waiting("odd", "a", 1, minute=5, status=future))
    assert SnapshotSource(str(path)).now().isoformat() == "2026-01-01T00:05:00+00:00"


def test_a_run_whose_times_cannot_be_true_is_no_basis_for_an_estimate(plugin, saved):
    def finished(name, at):
        obj, workload = s.running(name, "a", 1, kind="RayJob")
        workload["status"]["conditions"].append(b.condition("Finished", at=at))
        return obj, workload

    ends = [*["2026-01-01T00:10:00Z"] * 3, "2099-01-01T00:00:00Z"]
    history = [obj for n, at in enumerate(ends) for obj in finished(f"done-{n}", at)]
    now = *s.running("runs", "a", 4, minute=55, kind="RayJob"), *s.waiting("waits", "a", 4)
    path = saved(*s.basics(), *s.team("a", 4), *history, *now, whole=True)
    start = plugin("why", "waits", "-o", "json", "--snapshot", path).data["expectedStart"]
    assert start["at"] == "2026-01-01T01:05:00Z"


def test_a_tenants_lookalike_is_not_taken_for_kueue():
    real = b.with_metadata(
        b.kueue_deployment("kueue:v0.19.2", namespace="platform"),
        creationTimestamp="2026-01-01T00:00:00Z",
    )
    fake = b.with_metadata(
        b.kueue_deployment("kueue:v0.11.0", namespace="a"), creationTimestamp="2026-01-02T00:00:00Z"
    )
    assert state_of([fake, real]).kueue.deployment == real
    assert state_of([fake, *s.team("a", 4)]).kueue.deployment == {}


@pytest.mark.parametrize(
    "flags", [[], ["-o", "jsonpath={..usage}"], ["-o", "custom-columns=A:.name"]]
)
def test_no_escape_reaches_the_terminal(plugin, flags):
    ran = plugin("check", "--offline", "-f", CASES / "escape-in-resource-name.yaml", *flags)
    lines = (ran.out + ran.err).split("\n")
    assert all(
        line.isprintable() and not line.lower().startswith("error: forged") for line in lines
    )
    assert ran.out
