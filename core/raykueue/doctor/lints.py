"""Set-ups that Kueue and KubeRay accept, and that do not do what their author meant."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    int_at,
    kind_of,
    name_of,
    namespace_of,
    paths_in,
    text_at,
)
from raykueue.k8s.quantities import readable_amount
from raykueue.k8s.resources import Resource
from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource, is_cohort_member
from raykueue.kueue.labels import PRIORITY_CLASSES_ANNOTATION
from raykueue.kueue.pod_sets import gpus, total_usage
from raykueue.kueue.policies import ANY_CLASS, Setting
from raykueue.kueue.queue_validation import flavor_paths
from raykueue.ray.footprint import templates_of
from raykueue.ray.kinds import is_ray, ray_kind, worker_paths
from raykueue.rules.review import Finding, Judge, Severity
from raykueue.scheduler.cache.quota_tree import QueueNode, QuotaTrees, ResourceNode
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.text import counted, did_you_mean, nearest, shown

QUEUE_KINDS = (
    resources.COHORTS,
    resources.CLUSTER_QUEUES,
    resources.LOCAL_QUEUES,
    resources.FLAVORS,
)
_LONGEST_GPU_TTL = 300
_GROUPS = ("spec", "resourceGroups")
_MOST_HINTS = 50


class Lints:
    """Findings on a set-up. Only one that leaves a queue inactive is an error."""

    def __init__(self, state: ClusterState, malformed: Sequence[Obj] = ()) -> None:
        # `malformed` are inputs of which the state has at most an outline.
        self._state = state
        self._malformed = malformed
        self._trees = QuotaTrees(state.cohorts.values(), state.cluster_queues.values())
        self._listed: dict[ResourceNode, Counter[FlavorResource]] = {}
        self._hints_left = _MOST_HINTS

    def faults(self, obj: Obj) -> Iterator[Finding]:
        """Judge a queue, Cohort or flavor of the state, or queued Ray work."""
        if is_ray(obj):
            yield from _quota_leaks(self._state, obj)
            return
        yield from self.dangling(obj)
        yield from _unknown_classes(self._state, obj)
        node = self._node_of(obj)
        if not node or node.cycle or node.root in self._roots_of_unknown_quota:
            return
        if isinstance(node, QueueNode):
            yield from self._queue_faults(node)
        else:
            yield from self._cohort_faults(node)

    def _node_of(self, obj: Obj) -> ResourceNode | None:
        nodes = self._trees.cohorts if kind_of(obj) == "Cohort" else self._trees.queues
        return nodes.get(name_of(obj)) if is_cohort_member(obj) else None

    @cached_property
    def _roots_of_unknown_quota(self) -> set[ResourceNode]:
        return {node.root for node in map(self._node_of, self._malformed) if node}

    def dangling(self, obj: Obj) -> Iterator[Finding]:
        state = self._state
        for resource, path in references(obj):
            name = text_at(obj, *path)
            known = state.objects(resource)
            # An input with no object of that kind plainly leaves them to other files.
            if (
                not name
                or state.get(resource, name)
                or not (state.sees(resource) or (known and state.is_offline))
            ):
                continue
            self._hints_left -= 1
            # Each hint looks at every name, and an input can lack thousands.
            names = [known_name for _, known_name in known] if self._hints_left > 0 else []
            meant = nearest(name, names) or next(
                (other for other in names if name in other or other in name), None
            )
            hint = f'; did you mean "{meant}"?' if meant else ""
            is_sure = not state.is_offline or bool(meant and meant not in self._used[resource])
            where = " in the input" if state.is_offline else ""
            lack = f'there is no {resource.kind} "{name}"{where}'
            effect = "this quota is unused" if kind_of(obj) == "Cohort" else "its queue is inactive"
            message = f"{lack}, {'so' if is_sure else 'and without one'} {effect}{hint}"
            severity: Severity = "error" if is_sure and kind_of(obj) != "Cohort" else "warning"
            yield Finding(severity, path, message, rule=Judge.SETUP, topic="missing-object")

    @cached_property
    def _used(self) -> dict[Resource, set[str]]:
        """The names that the input uses. A near name that is not among them is the one meant."""
        used: dict[Resource, set[str]] = {}
        for obj in (*self._state.proposed, *self._malformed):
            for resource, path in references(obj):
                used.setdefault(resource, set()).add(text_at(obj, *path))
        return used

    def _borrowers(self, root: ResourceNode) -> Counter[FlavorResource]:
        """Count, by resource, the queues of a tree that could use more than their own quota."""
        if root not in self._listed:
            quotas = (entry for queue in root.queues for entry in queue.spec.quotas.items())
            self._listed[root] = Counter(key for key, quota in quotas if quota.borrowing_limit != 0)
        return self._listed[root]

    def _cohort_faults(self, node: ResourceNode) -> Iterator[Finding]:
        own = {key: quota.nominal for key, quota in node.spec.quotas.items() if quota.nominal}
        if doubled := [
            key
            for key, size in own.items()
            if size == sum(child.subtree.get(key, 0) for child in node.children)
        ]:
            key = doubled[-1]
            message = (
                f"its {_amount(key, own[key])} is the sum of its children's, and a Cohort's quota "
                f"adds to theirs and does not cap it, so together they can use "
                f"{readable_amount(key.resource, 2 * own[key])}; remove it, or use borrowingLimit"
            )
            yield _warning("doubled-quota", _GROUPS, message)
        idle = [_amount(key, own[key]) for key in own if not self._borrowers(node.root)[key]]
        if idle and node.root.queues:
            message = f"no ClusterQueue of its tree both lists and may borrow its {idle[-1]}"
            yield _warning("unused-quota", _GROUPS, message)

    def _queue_faults(self, queue: QueueNode) -> Iterator[Finding]:
        quotas = queue.spec.quotas
        reachable = {key.resource for key in quotas if queue.maximum[key]}
        shared = {
            key
            for node in queue.lineage()
            for key, resource_quota in node.spec.quotas.items()
            if resource_quota.nominal
        }
        unlisted = [
            (key, size)
            for key, size in queue.root.subtree.items()
            if size and key not in quotas and key.resource in queue.spec.covered
            if key in shared or key.resource not in reachable
        ]
        if unlisted:
            message = (
                f"its cohort has {_amount(*unlisted[-1])}, which it cannot borrow; to let it, "
                "list that flavor with a nominalQuota of 0"
            )
            yield _warning("unlisted-flavor", _GROUPS, message)
        borrowers = self._borrowers(queue.root)
        lent = [
            key
            for key, quota in quotas.items()
            if quota.nominal > queue.local.get(key, 0)
            # The queue is itself among the borrowers, unless it may not borrow.
            and borrowers[key] > (0 if quota.borrowing_limit == 0 else 1)
        ]
        reclaims = queue.spec.preemption.reclaim_within_cohort != NEVER
        if lent and not reclaims and not self._only_lends(queue):
            message = (
                f"it lends {lent[-1].resource} to its cohort, and cannot take it back until the "
                "borrower ends; set this to Any, or set a lendingLimit of 0"
            )
            yield _warning("no-reclaim", ("spec", "preemption", "reclaimWithinCohort"), message)

    def _only_lends(self, queue: QueueNode) -> bool:
        """Tell whether nobody submits to the queue, so that it has nothing to take back.

        Where no queue of its tree has a LocalQueue, those are in another file, or yet to come.
        """
        state = self._state
        if not (state.is_offline or state.sees(resources.LOCAL_QUEUES)):
            return False
        if queue.name in state.submitters:
            return False
        return any(other.name in state.submitters for other in queue.root.queues)


def references(obj: Obj) -> Iterator[tuple[Resource, FieldPath]]:
    if resources.LOCAL_QUEUES.holds(obj):
        yield resources.CLUSTER_QUEUES, ("spec", "clusterQueue")
    elif resources.FLAVORS.holds(obj):
        yield resources.TOPOLOGIES, ("spec", "topologyName")
    elif is_cohort_member(obj):
        yield from ((resources.FLAVORS, (*path, "name")) for path in flavor_paths(obj))
        checks = paths_in(obj, ("spec", "admissionChecksStrategy", "admissionChecks"))
        yield from ((resources.ADMISSION_CHECKS, (*path, "name")) for path in checks)
        for path in paths_in(obj, ("spec", "admissionChecks")):
            yield resources.ADMISSION_CHECKS, path


def _quota_leaks(state: ClusterState, obj: Obj) -> Iterator[Finding]:
    for group in worker_paths(obj):
        least = int_at(obj, *group, "minReplicas")
        replicas = int_at(obj, *group, "replicas")
        if least > replicas:
            message = (
                f"KubeRay starts {least} workers, and Kueue charges for the {replicas} of "
                f"replicas, so the rest run outside quota; set replicas to {least}"
            )
            yield _warning("min-replicas", (*group, "minReplicas"), message)
    job = ray_kind(obj).job
    if job and (ttl := int_at(obj, *job, "ttlSecondsAfterFinished")) > _LONGEST_GPU_TTL:
        pod_sets = state.prices.charge(namespace_of(obj), templates_of(obj, state.kueue.features))
        if held := gpus(
            total_usage(pod_set.usage for pod_set in pod_sets), gpu_names(state).counted
        ):
            message = (
                f"Kueue gives the quota back when the job ends, and its cluster keeps "
                f"{counted(held, 'GPU')} for {ttl} seconds more, outside quota; lower it"
            )
            yield _warning("long-ttl", (*job, "ttlSecondsAfterFinished"), message)


def _warning(topic: str, path: FieldPath, message: str) -> Finding:
    return Finding("warning", path, message, rule=Judge.SETUP, topic=topic)


def _amount(key: FlavorResource, size: int) -> str:
    return f"{readable_amount(key.resource, size)} {key.resource} of flavor {key.flavor}"


def _unknown_classes(state: ClusterState, obj: Obj) -> Iterator[Finding]:
    kinds = resources.WORKLOAD_PRIORITY_CLASSES, resources.PRIORITY_CLASSES
    if not (is_cohort_member(obj) and all(map(state.sees, kinds))):
        return
    known = {name for kind in kinds for _, name in state.objects(kind)}
    path = "metadata", "annotations", PRIORITY_CLASSES_ANNOTATION
    for name in Setting(text_at(obj, *path), "").classes:
        if name not in (*known, ANY_CLASS):
            message = f"there is no priority class {shown(name)}{did_you_mean(name, known)}"
            yield _warning("missing-class", path, message)
