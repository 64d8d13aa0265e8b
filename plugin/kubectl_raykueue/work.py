"""Top-level Ray objects, each joined with its children and its Workloads."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.reading.source import FORBIDDEN, NOT_IN_SNAPSHOT
from kubectl_raykueue.references import Reference
from raykueue import resources
from raykueue.errors import RaykueueError
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import HOLDING, State, Workload, deciding_workload
from raykueue.objects import (
    Obj,
    controller_of,
    kind_of,
    name_of,
    namespace_of,
    owner_uids,
    text_at,
    uid_of,
)
from raykueue.ray.kinds import is_child, is_suspended
from raykueue.text import did_you_mean

_ENDINGS = {"Complete": State.FINISHED, "Failed": State.FAILED}


@dataclass(eq=False, slots=True)
class Work:
    obj: Obj
    kind: str
    namespace: str
    name: str
    children: list[Obj] = field(default_factory=list)
    state: State = State.UNKNOWN
    # The one that gives the state.
    workload: Workload | None = None
    # The one that waits for quota: the same one, or the scale-up of an elastic job.
    waiting: Workload | None = None

    @property
    def reference(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    @property
    def target(self) -> tuple[str, ...]:
        """How kubectl is told to act on it."""
        return self.reference, "-n", self.namespace

    @property
    def queue(self) -> str:
        return (self.workload.queue if self.workload else "") or queue_of(self.obj)

    @property
    def cluster_names(self) -> list[str]:
        return (
            [self.name] if self.kind == "RayCluster" else [name_of(each) for each in self.children]
        )


def load_work(cluster: Cluster) -> list[Work]:
    cluster.prefetch(*resources.QUEUEABLE, resources.WORKLOADS, resources.LOCAL_QUEUES)
    if not cluster.scope:
        # Something waits somewhere, as a rule, and these arrive while the long lists do.
        cluster.prefetch_queues()
    objects = _ray_objects(cluster)
    by_uid = {uid_of(obj): obj for obj in objects}
    children: dict[str, list[Obj]] = {}
    found = []
    for obj in objects:
        parent = text_at(controller_of(obj), "uid") if is_child(obj) else ""
        if parent and parent in by_uid and not is_child(by_uid[parent]):
            children.setdefault(parent, []).append(obj)
        else:
            # A child whose parent has no row, such as an AppWrapper's, would otherwise vanish.
            found.append(Work(obj, kind_of(obj), namespace_of(obj), name_of(obj)))
    listing = cluster.list(resources.WORKLOADS)
    if not listing.served:
        cluster.notify("Kueue is not installed: the cluster serves no Workloads")
    owned: dict[str, list[Obj]] = {}
    for workload in listing.objects:
        for uid in owner_uids(workload):
            owned.setdefault(uid, []).append(workload)
    for work in found:
        work.children = children.get(uid_of(work.obj), [])
        if not listing.hidden:
            _join_workloads(work, owned)
    return sorted(found, key=lambda work: (work.namespace, work.name, work.kind))


def find_work(cluster: Cluster, every: Sequence[Work], reference: Reference) -> list[Work]:
    kind, name = reference
    of_kind = [work for work in every if kind in ("", work.kind)]
    found = [work for work in of_kind if name in ("", work.name)]
    if not found and name and kind in ("", "RayCluster"):
        found = [work for work in every if name in map(name_of, work.children)]
        for work in found:
            cluster.notify(f"{name} belongs to {work.reference}, which is shown")
    if found or not name:
        return found
    for resource in resources.QUEUEABLE:
        if kind == resource.kind:
            cluster.require(resource)
    where = f" in namespace {cluster.scope}" if cluster.scope else ""
    hint = did_you_mean(name, (work.name for work in of_kind))
    if namesake := next((work for work in every if work.name == name), None):
        hint = f'; did you mean "{namesake.reference}"?'
    raise RaykueueError(f'{kind or "Ray object"} "{name}" not found{where}{hint}')


def find_one(cluster: Cluster, reference: Reference) -> Work:
    found = find_work(cluster, load_work(cluster), reference)
    if len(found) > 1:
        choices = " or ".join(work.reference for work in found)
        raise RaykueueError(f'"{reference.name}" is ambiguous; say {choices}')
    return found[0]


def _ray_objects(cluster: Cluster) -> list[Obj]:
    listings = {resource: cluster.list(resource) for resource in resources.QUEUEABLE}
    failed = [
        each for each, listing in listings.items() if listing.hidden not in ("", NOT_IN_SNAPSHOT)
    ]
    # Rights may cover only some kinds. Any other failure would leave a list that looks whole.
    for resource in failed:
        if listings[resource].hidden != FORBIDDEN or len(failed) == len(listings):
            raise cluster.cannot_read(resource)
    if not any(listing.served for listing in listings.values()):
        cluster.notify("KubeRay is not installed: the cluster serves no Ray objects")
    return [obj for listing in listings.values() for obj in listing.objects]


def _join_workloads(work: Work, owned: dict[str, list[Obj]]) -> None:
    uids = [uid_of(obj) for obj in (work.obj, *work.children)]
    if is_child(work.obj):
        uids.append(text_at(controller_of(work.obj), "uid"))
    workloads = [Workload(obj) for uid in uids for obj in owned.get(uid, ())]
    work.workload = deciding_workload(workloads)
    if work.workload:
        work.state = work.workload.state
        if work.state == State.QUEUED or work.state in HOLDING:
            work.waiting = deciding_workload(
                each for each in workloads if each.state == State.QUEUED
            )
    elif ending := _ENDINGS.get(text_at(work.obj, "status", "jobDeploymentStatus")):
        work.state = ending
    else:
        work.state = State.SUSPENDED if is_suspended(work.obj) else State.UNMANAGED
