"""Checks of what is in the cluster: queues, cohorts and Ray work."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.dashboards import ENTRANCES, published_faults
from kubectl_raykueue.diagnosis.queues import queues_in
from kubectl_raykueue.doctor.results import NEEDS_RIGHTS, Check, Symptom
from kubectl_raykueue.facts import ClusterFacts
from kubectl_raykueue.printing.terminal import age
from kubectl_raykueue.work import Work, load_work
from raykueue import resources
from raykueue.kueue.cycles import cycle_path
from raykueue.kueue.labels import DEFAULT_QUEUE_ANNOTATION, queue_of
from raykueue.kueue.workloads import HOLDING, State, Workload
from raykueue.objects import (
    Obj,
    condition,
    controller_of,
    describe,
    dotted,
    group_of,
    is_deleting,
    kind_of,
    map_at,
    name_of,
    namespace_of,
    time_at,
)
from raykueue.ray.kinds import borrows_a_cluster, is_child
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.ray.status import has_started, ray_status
from raykueue.resources import Resource
from raykueue.rules import cohort_structure, engine
from raykueue.rules.review import Review
from raykueue.rules.settings import DEFAULT_MODES, RuleSettings
from raykueue.text import listed

_RULED = (
    *resources.QUEUEABLE,
    resources.RAY_CRON_JOBS,
    resources.COHORTS,
    resources.CLUSTER_QUEUES,
)
# A missing queue and a cycle each have a check of their own.
_SETTINGS = RuleSettings(DEFAULT_MODES | {"default-queue": "off"})


def _edit(obj: Obj) -> tuple[str, ...]:
    where = ("-n", namespace_of(obj)) if namespace_of(obj) else ()
    return "edit", f"{kind_of(obj).lower()}.{group_of(obj)}/{name_of(obj)}", *where


def _unread(cluster: Cluster, kinds: Sequence[Resource]) -> Iterator[Symptom]:
    """For a check that can do part of its work."""
    if hidden := [each for each in kinds if cluster.list(each).hidden]:
        reason = cluster.list(hidden[0]).hidden
        yield Symptom(
            "warning",
            f"not checked: {listed(each.full_name for each in hidden)} ({reason})",
            NEEDS_RIGHTS,
        )


def _work(cluster: Cluster) -> list[Work]:
    cluster.require(resources.WORKLOADS)
    return load_work(cluster)


def _rules(cluster: Cluster) -> Iterator[Symptom]:
    facts = ClusterFacts(cluster)
    under_cycles = {(node.kind, node.name) for node in cluster.forest.walk() if node.cycle}
    for obj in (obj for resource in _RULED for obj in cluster.list(resource).objects):
        review = Review(kind_of(obj), namespace_of(obj), obj, None, facts, _SETTINGS)
        for finding in engine.validate(review).findings:
            # Its warnings are of queues that do not work. Those of the others are only advice.
            if finding.rule == cohort_structure.NAME:
                matters = (kind_of(obj), name_of(obj)) not in under_cycles
            else:
                matters = finding.severity == "error"
            if matters:
                yield Symptom("warning", f"{describe(obj)}: {finding} [{finding.rule}]", _edit(obj))
    yield from _unread(cluster, _RULED)


def _default_queues(cluster: Cluster) -> Iterator[Symptom]:
    for namespace in sorted(
        {namespace_of(each) for each in cluster.require(resources.LOCAL_QUEUES).objects}
    ):
        queues = queues_in(cluster, namespace)
        if queues.default or cluster.kueue_manages(namespace) is False:
            continue
        if marked := queues.marked_default:
            message = (
                f"Namespace {namespace} has several default queues ({listed(marked)}), so "
                "unlabelled Ray work is refused."
            )
            yield Symptom(
                "error",
                message,
                (
                    "annotate",
                    "localqueue",
                    *marked[1:],
                    "-n",
                    namespace,
                    f"{DEFAULT_QUEUE_ANNOTATION}-",
                ),
            )
        else:
            message = (
                f"Namespace {namespace} has no default queue, so unlabelled Ray work is refused."
            )
            step = (
                "annotate",
                "localqueue",
                min(queues.names),
                "-n",
                namespace,
                f"{DEFAULT_QUEUE_ANNOTATION}=true",
                "--overwrite",
            )
            yield Symptom("warning", message, step)


def _cycles(cluster: Cluster) -> Iterator[Symptom]:
    cluster.require(resources.COHORTS)
    for root in cluster.forest.roots:
        if root.cycle:
            message = f"Kueue schedules nothing under the Cohort cycle {cycle_path(root.cycle)}."
            yield Symptom("error", message, _edit(root.holder.obj))


def _outside_quota(cluster: Cluster) -> Iterator[Symptom]:
    for work in _work(cluster):
        if work.state != State.UNMANAGED or borrows_a_cluster(work.obj) or is_deleting(work.obj):
            continue
        if is_child(work.obj):
            owner = controller_of(work.obj)
            reason = f"its {owner.get('kind')} {owner.get('name')} is not queued"
        else:
            reason = "it has no Workload" if queue_of(work.obj) else "it has no queue label"
        yield Symptom(
            "warning",
            f"{describe(work.obj)} runs outside quota: {reason}.",
            ("raykueue", "why", *work.target),
        )
    yield from _unread(cluster, resources.QUEUEABLE)


def _wasted_quota(cluster: Cluster, patience: timedelta) -> Iterator[Symptom]:
    every = _work(cluster)
    for work in every:
        if not work.workload or work.state not in HOLDING:
            continue
        if deleted := time_at(work.obj, "metadata", "deletionTimestamp"):
            since, doing, step = deleted, "being deleted", ("describe", *work.target)
        elif has_started(work.obj) or ray_status(work.obj) == "unhealthy":
            continue
        else:
            since = (
                time_at(condition(work.workload.obj, "QuotaReserved"), "lastTransitionTime")
                or cluster.now
            )
            doing, step = "without starting", ("raykueue", "why", *work.target)
        if cluster.now - since > patience:
            yield Symptom(
                "warning",
                f"{describe(work.obj)} has held quota for {age(since, cluster.now)} {doing}.",
                step,
            )
    accounted = {id(work.workload.obj) for work in every if work.workload and is_deleting(work.obj)}
    for obj in cluster.list(resources.WORKLOADS).objects:
        deleted = time_at(obj, "metadata", "deletionTimestamp")
        if (
            deleted
            and cluster.now - deleted > patience
            and id(obj) not in accounted
            and Workload(obj).state in HOLDING
        ):
            message = (
                f"{describe(obj)} has held quota for {age(deleted, cluster.now)} being deleted."
            )
            yield Symptom("warning", message, ("describe", *_edit(obj)[1:]))


def _dashboards(cluster: Cluster) -> Iterator[Symptom]:
    kinds = (*ENTRANCES, resources.SERVICES)
    nearby: dict[str, list[Obj]] = {}
    for obj in (obj for resource in kinds for obj in cluster.list(resource).objects):
        is_unrelated = resources.SERVICES.holds(obj) and "ray.io/cluster" not in map_at(
            obj, "spec", "selector"
        )
        if not is_unrelated:
            nearby.setdefault(namespace_of(obj), []).append(obj)
    for work in load_work(cluster):
        faults = list(open_dashboard_faults(work.obj))
        for path, message, _ in faults or published_faults(
            nearby.get(work.namespace, ()), work.obj, work.cluster_names
        ):
            where = ": ".join(filter(None, [describe(work.obj), dotted(path)]))
            yield Symptom("warning", f"{where}: {message}.", _edit(work.obj))
    yield from _unread(cluster, kinds)


def checks(patience: timedelta) -> list[Check]:
    return [
        Check("rules", "No existing object breaks a rule.", _rules),
        Check("default-queues", "Every namespace with queues has one default.", _default_queues),
        Check("cohort-cycles", "No Cohorts form a cycle.", _cycles),
        Check("outside-quota", "No Ray work runs outside quota.", _outside_quota),
        Check(
            "wasted-quota",
            "No quota is held by work that is stuck starting or being deleted.",
            partial(_wasted_quota, patience=patience),
        ),
        Check("dashboards", "No dashboard is exposed without a login.", _dashboards),
    ]
