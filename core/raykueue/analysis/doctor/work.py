"""Checks of Ray work: what bypasses quota, what wastes it, and what is open to anyone."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from raykueue import resources
from raykueue.analysis.dashboards import EXPOSING, Exposures
from raykueue.analysis.doctor.results import Check, Symptom, target_of, unread
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import HOLDING, State
from raykueue.objects import Obj, controller_of, describe, dotted, is_deleting, time_at
from raykueue.ray.kinds import borrows_a_cluster, is_child
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.ray.status import has_started
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work, work_in
from raykueue.text import age

# What holds quota, since when and while doing what, and the next step.
_Idler = tuple[Obj, datetime | None, str, tuple[str, ...]]


def _work_with_workloads(state: ClusterState) -> list[Work]:
    state.require(resources.WORKLOADS)
    return work_in(state, None)


def _outside_quota(state: ClusterState) -> Iterator[Symptom]:
    for work in _work_with_workloads(state):
        if work.state != State.UNMANAGED or borrows_a_cluster(work.obj) or is_deleting(work.obj):
            continue
        if is_child(work.obj):
            owner = controller_of(work.obj)
            reason = f"its {owner.get('kind')} {owner.get('name')} is not queued"
        else:
            reason = "it has no Workload" if queue_of(work.obj) else "it has no queue label"
        message = f"{describe(work.obj)} runs outside quota: {reason}."
        yield Symptom("warning", message, ("raykueue", "why", *work.target))
    yield from unread(state, resources.QUEUEABLE)


def _wasted_quota(state: ClusterState, patience: timedelta) -> Iterator[Symptom]:
    for obj, since, doing, step in _idlers(state):
        if since and state.taken_at - since > patience:
            message = f"{describe(obj)} has held quota for {age(since, state.taken_at)} {doing}."
            yield Symptom("warning", message, step)


def _idlers(state: ClusterState) -> Iterator[_Idler]:
    def deletion(obj: Obj) -> _Idler:
        since = time_at(obj, "metadata", "deletionTimestamp")
        return obj, since, "being deleted", ("describe", *target_of(obj))

    named = set()
    for work in _work_with_workloads(state):
        if not work.workload or work.state not in HOLDING:
            continue
        if is_deleting(work.obj):
            named.add(work.workload)
            yield deletion(work.obj)
        elif not has_started(work.obj):
            since = work.workload.reserved_at
            yield work.obj, since, "without starting", ("raykueue", "why", *work.target)
    for each in state.workloads:
        if each.deleted_at and each not in named and each.state in HOLDING:
            yield deletion(state.get(resources.WORKLOADS, each.name, each.namespace))


def _dashboards(state: ClusterState) -> Iterator[Symptom]:
    exposures = Exposures(obj for resource in EXPOSING for obj in state.objects(resource).values())
    for work in work_in(state, None):
        others = exposures.faults(work.obj, work.cluster_names)
        # What KubeRay makes from a field is the same fault as that field.
        for path, message, _ in list(open_dashboard_faults(work.obj)) or others:
            where = ": ".join(filter(None, [describe(work.obj), dotted(path)]))
            yield Symptom("warning", f"{where}: {message}.", ("edit", *work.target))
    yield from unread(state, EXPOSING)


def checks(patience: timedelta) -> list[Check]:
    wasted_quota = partial(_wasted_quota, patience=patience)
    return [
        Check("outside-quota", "No Ray work runs outside quota.", _outside_quota),
        Check("wasted-quota", "No work holds quota while stuck starting or ending.", wasted_quota),
        Check("dashboards", "No dashboard is exposed without a login.", _dashboards),
    ]
