"""Checks of Ray work: what bypasses quota, what wastes it, and what is open to anyone."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.dashboards import ENTRANCES, Exposures
from kubectl_raykueue.doctor.results import Check, Symptom, target_of, unread
from kubectl_raykueue.printing.terminal import age
from kubectl_raykueue.work import Work, load_work
from raykueue import resources
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import HOLDING, State, Workload
from raykueue.objects import (
    Obj,
    condition,
    controller_of,
    describe,
    dotted,
    is_deleting,
    time_at,
    uid_of,
)
from raykueue.ray.kinds import borrows_a_cluster, is_child
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.ray.status import has_started

# What holds quota, since when and while doing what, and the next step.
_Idler = tuple[Obj, datetime | None, str, tuple[str, ...]]


def _work_with_workloads(cluster: Cluster) -> list[Work]:
    cluster.require(resources.WORKLOADS)
    return load_work(cluster)


def _outside_quota(cluster: Cluster) -> Iterator[Symptom]:
    for work in _work_with_workloads(cluster):
        if work.state != State.UNMANAGED or borrows_a_cluster(work.obj) or is_deleting(work.obj):
            continue
        if is_child(work.obj):
            owner = controller_of(work.obj)
            reason = f"its {owner.get('kind')} {owner.get('name')} is not queued"
        else:
            reason = "it has no Workload" if queue_of(work.obj) else "it has no queue label"
        message = f"{describe(work.obj)} runs outside quota: {reason}."
        yield Symptom("warning", message, ("raykueue", "why", *work.target))
    yield from unread(cluster, resources.QUEUEABLE)


def _wasted_quota(cluster: Cluster, patience: timedelta) -> Iterator[Symptom]:
    for obj, since, doing, step in _idlers(cluster):
        if since and cluster.now - since > patience:
            message = f"{describe(obj)} has held quota for {age(since, cluster.now)} {doing}."
            yield Symptom("warning", message, step)


def _idlers(cluster: Cluster) -> Iterator[_Idler]:
    def deletion(obj: Obj) -> _Idler:
        since = time_at(obj, "metadata", "deletionTimestamp")
        return obj, since, "being deleted", ("describe", *target_of(obj))

    named = set()
    for work in _work_with_workloads(cluster):
        if not work.workload or work.state not in HOLDING:
            continue
        if is_deleting(work.obj):
            named.add(uid_of(work.workload.obj))
            yield deletion(work.obj)
        elif not has_started(work.obj):
            since = time_at(condition(work.workload.obj, "QuotaReserved"), "lastTransitionTime")
            yield work.obj, since, "without starting", ("raykueue", "why", *work.target)
    for obj in cluster.list(resources.WORKLOADS).objects:
        if is_deleting(obj) and uid_of(obj) not in named and Workload(obj).state in HOLDING:
            yield deletion(obj)


def _dashboards(cluster: Cluster) -> Iterator[Symptom]:
    kinds = (*ENTRANCES, resources.SERVICES)
    exposures = Exposures(obj for resource in kinds for obj in cluster.list(resource).objects)
    for work in load_work(cluster):
        others = exposures.faults(work.obj, work.cluster_names)
        # What KubeRay makes from a field is the same fault as that field.
        for path, message, _ in list(open_dashboard_faults(work.obj)) or others:
            where = ": ".join(filter(None, [describe(work.obj), dotted(path)]))
            yield Symptom("warning", f"{where}: {message}.", ("edit", *work.target))
    yield from unread(cluster, kinds)


def checks(patience: timedelta) -> list[Check]:
    wasted_quota = partial(_wasted_quota, patience=patience)
    return [
        Check("outside-quota", "No Ray work runs outside quota.", _outside_quota),
        Check("wasted-quota", "No work holds quota while stuck starting or ending.", wasted_quota),
        Check("dashboards", "No dashboard is exposed without a login.", _dashboards),
    ]
