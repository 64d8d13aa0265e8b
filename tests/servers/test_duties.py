"""The monitor's duties, and the one loop that writes their Events, on a stand-in for the API."""

import threading
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from raykueue.errors import ApiError
from raykueue.kueue import labels
from raykueue.kueue.policies import Setting
from raykueue.ray.runtime.node_stats import GpuStats, NodeStats
from raykueue.ray.runtime.report import RayReport
from raykueue.state.pod_use import Given
from raykueue.state.work import joined_work
from raykueue.watch.held_limits import HeldLimit
from raykueue.watch.idle_timeout import IdleSpell, ReclaimRules
from raykueue_monitor import duties, reclaiming
from raykueue_monitor.events import EventWriter
from raykueue_monitor.metrics import Metrics
from tests.support import scenes as s
from tests.support.sandbox.processes import wait_for
from tests.support.states import state_of

SINCE = datetime.now(UTC) + timedelta(days=1)
HOUR = timedelta(hours=1)


class Cluster:
    """One idle RayCluster. Events and patches of its Workload are kept in order."""

    def __init__(self):
        job, self.workload = s.running("nb", "a", 1)
        [self.work] = joined_work(state_of([*s.team("a", 8), job, self.workload]), None)
        self.client = self
        self.events, self.patches = [], []
        self.refuses_events = False
        self.answers_events = threading.Event()
        self.answers_events.set()
        self.metrics = Metrics(lambda: True)
        self.writer = EventWriter(self, lambda: True, self.metrics)
        threading.Thread(target=self.writer.run, daemon=True).start()

    def apply(self, resource, event, manager):
        self.answers_events.wait()
        if self.refuses_events:
            raise ApiError(403, "exceeded quota")
        self.events.append((event["reason"], event["type"]))

    def get(self, *_):
        return self.workload

    def path(self, *_):
        return ""

    def send(self, method, path, patch, *_):
        self.patches.append(patch)

    def duty(self, kind, facts):
        duty = kind(self, self.writer, self.metrics)
        duty.note("uid", facts)
        return duty


def quiet_report(load=0):
    node = NodeStats("nb-head", changed_at=SINCE, cpu=0.02, gpus=(GpuStats(0, load),))
    return RayReport(SINCE, idle_since=SINCE, last_activity=1, node_stats=[node])


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(reclaiming, "ask", lambda *_: {})
    monkeypatch.setattr(reclaiming, "read_report", lambda _: quiet_report())
    return Cluster()


@pytest.fixture
def reclaimer(cluster):
    work, setting = cluster.work, Setting("1h", "ClusterQueue a")
    pods = [Given("nb-head", "", "head", gpus=1)]
    spell = IdleSpell(
        work, work.workload, None, setting, HOUR, SINCE, quiet_report(), pods, 0.3, HOUR
    )
    return cluster.duty(partial(reclaiming.Reclaimer, rules=ReclaimRules(HOUR, HOUR)), spell)


def look(duty, *minutes):
    for minute in minutes:
        duty.look_at("uid", SINCE + timedelta(minutes=minute), lambda: True)


def test_quota_is_reclaimed_only_a_whole_notice_after_a_warning_was_written(cluster, reclaimer):
    cluster.refuses_events = True
    look(reclaimer, 0, 45, 60, 99)
    cluster.refuses_events = False
    look(reclaimer, 100, 114)
    assert (cluster.events, cluster.patches) == ([("IdleTimeoutApproaching", "Warning")], [])
    look(reclaimer, 115, 116)
    reclaimer.note("uid", None)
    look(reclaimer, 117)
    assert [patch["spec"] for patch in cluster.patches] == [{"active": False}]
    assert cluster.writer.post({"name": "x", "uid": "x", "namespace": "a"}, "Last", "").result()
    assert [reason for reason, _ in cluster.events[1:]] == ["IdleQuotaReclaimed", "Last"]


def test_a_warning_is_taken_back_when_ray_wakes(cluster, reclaimer):
    look(reclaimer, 45)
    reclaimer.note("uid", None)
    look(reclaimer, 60)
    wait_for(lambda: cluster.events[1:] == [("IdleTimeoutApproaching", "Normal")])
    assert not cluster.patches


def test_a_gpu_that_is_busy_at_the_last_look_ends_the_spell(cluster, reclaimer, monkeypatch):
    look(reclaimer, 45)
    with monkeypatch.context() as for_one_look:
        for_one_look.setattr(reclaiming, "read_report", lambda _: quiet_report(90))
        look(reclaimer, 60)
    look(reclaimer, 61, 62)
    assert (cluster.events, cluster.patches) == ([("IdleTimeoutApproaching", "Warning")], [])


def test_neither_a_slow_head_nor_a_slow_event_delays_a_limit(cluster, reclaimer, monkeypatch):
    is_asked, answers = threading.Event(), threading.Event()
    monkeypatch.setattr(reclaiming, "ask", lambda *_: (is_asked.set(), answers.wait()))
    look(reclaimer, 45)
    threading.Thread(target=look, args=(reclaimer, 60), daemon=True).start()
    assert is_asked.wait(10)
    cluster.answers_events.clear()
    look(cluster.duty(duties.LimitHolder, HeldLimit(cluster.work, 60, SINCE)), 60)
    [patch] = cluster.patches
    assert patch["metadata"]["annotations"] == {labels.LIMIT_REACHED_ANNOTATION: "60"}
    cluster.answers_events.set()
    wait_for(lambda: ("TimeLimitReached", "Warning") in cluster.events)
