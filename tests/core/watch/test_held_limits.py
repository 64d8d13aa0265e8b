"""When the monitor stops work whose limit Kueue cannot hold."""

from datetime import UTC, datetime

import pytest

from raykueue.kueue import labels
from raykueue.state.work import joined_work
from raykueue.watch.held_limits import held_limit
from tests.support import builders as b
from tests.support.policies import UNJUDGED, job, metadata, patched, set_up
from tests.support.states import state_of

ELASTIC = metadata(annotations={labels.ELASTIC_ANNOTATION: "true"})
RESUMED = {"status": {"conditions": [b.condition("RayClusterSuspended", "False")]}}
REACHED = metadata(annotations={labels.LIMIT_REACHED_ANNOTATION: "3600"})


def at(minute):
    return datetime(2026, 1, 1, minute // 60, minute % 60, tzinfo=UTC)


def a_slice(name, began, ended=None, replaces="", used=0, waits=False, **fields):
    status = {} if waits else b.admitted(at=at(began).isoformat())
    status["accumulatedPastExecutionTimeSeconds"] = used
    if ended:
        finished = b.condition("Finished", reason="WorkloadSliceReplaced", at=at(ended).isoformat())
        status["conditions"].append(finished)
    marks = {labels.REPLACES_ANNOTATION: replaces and f"team/{replaces}"}
    return {
        "metadata": {
            "name": name,
            "creationTimestamp": at(began).isoformat(),
            "annotations": marks,
        },
        "spec": {"maximumExecutionTimeSeconds": 3600} | fields,
        "status": status,
    }


def limit_of(obj, *slices):
    workloads = [patched(b.workload(obj), each) for each in slices]
    state = state_of([*set_up(), obj, *workloads])
    [work] = joined_work(state, None)
    return held_limit(state, work)


@pytest.mark.parametrize(
    ("slices", "minute"),
    [
        ([a_slice("a", 0)], 60),
        ([a_slice("a", 0, 20), a_slice("b", 20, 50, "a"), a_slice("c", 50, replaces="b")], 60),
        ([a_slice("a", 0), a_slice("b", 20, replaces="a")], 60),
        ([a_slice("a", 0), a_slice("b", 20, replaces="a", waits=True)], 60),
        # It ran for ten minutes, was preempted, and waited.
        ([a_slice("a", 30, 40, used=600), a_slice("b", 40, replaces="a")], 80),
        # Kueue has deleted the first.
        ([a_slice("b", 20, replaces="a")], 60),
        # An admin has switched it on again.
        ([a_slice("a", 0, 50), patched(a_slice("b", 90, replaces="a", used=600), REACHED)], 140),
    ],
)
def test_an_elastic_job_has_one_limit_for_all_its_workloads(slices, minute):
    cluster = patched(patched(job("3600", kind="RayCluster"), ELASTIC), RESUMED)
    assert limit_of(cluster, *slices).ends_at == at(minute)


def test_it_promises_a_time_and_then_stops_all_that_could_go_on():
    cluster = patched(job("3600", kind="RayCluster"), ELASTIC)
    slices = a_slice("a", 0, 20), a_slice("b", 20, replaces="a")
    limit = limit_of(cluster, *slices, a_slice("c", 55, replaces="b", waits=True))
    [(promised, promise)] = limit.patches(at(59))
    assert promised.name == "b"
    assert limit_of(cluster, slices[0], patched(slices[1], promise)).patches(at(59)) == []
    stops = {workload.name: patch["spec"] for workload, patch in limit.patches(at(60))}
    assert stops == {"b": {"active": False}, "c": {"active": False}}
    # Kueue stops a first Workload by itself.
    assert limit_of(cluster, a_slice("a", 0)).patches(at(60)) == []


def test_a_scale_up_does_not_outlive_the_workload_that_was_stopped():
    cluster = patched(job("3600", kind="RayCluster"), ELASTIC)
    stopped = patched(a_slice("a", 0, 10, active=False), REACHED)
    limit = limit_of(cluster, stopped, a_slice("b", 10, replaces="a", waits=True))
    assert [workload.name for workload, _ in limit.patches(at(10))] == ["b"]


@pytest.mark.parametrize(("asked", "minute"), [(None, 60), (99999, 480), (600, None)])
def test_work_that_came_before_its_queue_gets_that_queues_limit(asked, minute):
    early = patched(job(), metadata(annotations={UNJUDGED: "true"}))
    limit = limit_of(early, a_slice("a", 0, maximumExecutionTimeSeconds=asked))
    assert (limit and limit.ends_at) == (minute and at(minute))
    assert not limit_of(job(), a_slice("a", 0, maximumExecutionTimeSeconds=asked))


def test_an_orphaned_cluster_goes_on_with_the_time_that_its_pods_have_run():
    ready = {"status": {"conditions": [b.condition("RayClusterProvisioned")]}}
    cluster = patched(patched(job("3600", kind="RayCluster"), ELASTIC), ready)
    assert limit_of(cluster, a_slice("a", 50)).ends_at == at(60)
