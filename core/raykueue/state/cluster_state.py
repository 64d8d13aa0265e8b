"""A ClusterState is the cluster as one user saw it at one time.

Every answer is a function of it.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from raykueue.history.efficiency import Efficiency
from raykueue.k8s import resources
from raykueue.k8s.history_api import status_in
from raykueue.k8s.nodes import Node, read_node
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    annotation,
    controller_of,
    dig,
    labels_of,
    list_at,
    map_at,
)
from raykueue.k8s.pods import Pod, read_pod
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL, namespace_labels_suffice, selects
from raykueue.kinds.pods import group_name, group_of_pods, parent_of
from raykueue.kinds.registry import adapter_named
from raykueue.kueue.cluster_queues import ClusterQueue, read_cluster_queue
from raykueue.kueue.cohorts import Cohort, read_cohort
from raykueue.kueue.config import KueueConfig
from raykueue.kueue.features import Feature, Features, Release
from raykueue.kueue.flavors import ResourceFlavor, read_flavor
from raykueue.kueue.hierarchy import Hierarchy
from raykueue.kueue.labels import SUBMITTER_ANNOTATION
from raykueue.kueue.local_queues import LocalQueue, NamespaceQueues, QueueMark, read_local_queue
from raykueue.kueue.workloads import POD_GROUP, Identity, Workload, read_workload
from raykueue.ray.kinds import has_ray_parent
from raykueue.ray.runtime.report import RayAnswers
from raykueue.state.installations import (
    KueueInstallation,
    WebhookInstallation,
    find_kueue,
    find_webhook,
)
from raykueue.state.listings import Hidden, Key, Listings
from raykueue.state.prices import Prices


class ClusterState(Listings, frozen=True, kw_only=True, dict=True):
    # It stands in for the clock.
    taken_at: datetime = NO_TIME
    # What the user says of Kueue, in place of what is read.
    kueue_release: Release | None = None
    kueue_gates: Mapping[str, bool] = {}
    # A snapshot keeps only some fields of each object.
    has_whole_objects: bool = True
    # None unless Ray was to be asked.
    ray: RayAnswers | None = None
    # The monitor has these itself, in place of what others read of them. The CPU is in cores.
    own_efficiencies: Mapping[str, Efficiency] | None = None
    quiet_cpu: float | None = None

    @cached_property
    def kueue(self) -> KueueInstallation:
        found = find_kueue(self)
        features = Features(
            self.kueue_release or found.features.release,
            {**found.features.gates, **self.kueue_gates},
            found.features.known or bool(self.kueue_release),
            found.features.evidence,
        )
        return replace(found, features=features)

    @cached_property
    def webhook(self) -> WebhookInstallation:
        return find_webhook(self)

    @cached_property
    def config(self) -> KueueConfig:
        """Kueue's configuration, or else the one that it ships with."""
        return self.kueue.config or KueueConfig()

    @cached_property
    def prices(self) -> Prices:
        return Prices(self, self.kueue)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.cohorts, self.cluster_queues)

    @cached_property
    def fair_sharing(self) -> bool | None:
        if self.kueue.config:
            return self.kueue.config.fair_sharing
        # Kueue writes a share to every ClusterQueue's status when it is on, and only then.
        shares = [
            queue.reported_share for queue in self.cluster_queues.values() if queue.has_status
        ]
        return any(share is not None for share in shares) if shares else None

    @cached_property
    def cohorts(self) -> Mapping[str, Cohort]:
        return {
            cohort.name: cohort for cohort in self.values(resources.COHORTS, read_cohort).values()
        }

    @cached_property
    def cluster_queues(self) -> Mapping[str, ClusterQueue]:
        queues = self.values(resources.CLUSTER_QUEUES, read_cluster_queue)
        return {queue.name: queue for queue in queues.values()}

    @cached_property
    def flavors(self) -> Mapping[str, ResourceFlavor]:
        return {
            flavor.name: flavor for flavor in self.values(resources.FLAVORS, read_flavor).values()
        }

    @cached_property
    def local_queues(self) -> Mapping[Key, LocalQueue]:
        return self.values(resources.LOCAL_QUEUES, read_local_queue)

    @cached_property
    def pods(self) -> Mapping[Key, Pod]:
        return self.values(resources.PODS, read_pod)

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.values(resources.NODES, read_node).values()}

    @cached_property
    def falls_short(self) -> bool:
        """Whether the reader was refused something that the monitor may have seen."""
        hidden = (Hidden.FORBIDDEN, Hidden.NOT_IN_SNAPSHOT)
        if self.ray and any(report.failure for report in self.ray.reports.values()):
            return True
        return any(
            listing.hidden in hidden and read.resource not in resources.HISTORY
            for read, listing in self.listings.items()
        )

    @property
    def monitors_failure(self) -> str:
        """Why a monitor that is installed gave no answer, if it gave none."""
        return next((listing.failure for listing in self.listings.values() if listing.failure), "")

    @cached_property
    def efficiencies(self) -> Mapping[str, Efficiency]:
        """The monitor's summaries of its samples, by the UID of each job's own object."""
        if self.own_efficiencies is not None:
            return self.own_efficiencies
        items = self.objects(resources.EFFICIENCIES).items()
        return {uid: status_in(item, Efficiency) for (_, uid), item in items}

    @cached_property
    def workloads(self) -> Sequence[Workload]:
        """Each Workload has its top-level object as its owner, even where a child cluster stands
        between.
        """
        basis = [resources.RAY_CLUSTERS, resources.WORKLOADS]
        if self._has_queued_pods:
            basis.append(resources.PODS)
        return self.derived(Workload, basis, self._owned_workloads)

    @property
    def workloads_as_stored(self) -> Iterable[Workload]:
        """The Workloads without the search for top-level owners, which a long list makes slow."""

        def read() -> list[Workload]:
            stored = self.values(resources.WORKLOADS, read_workload).values()
            return [workload for workload in stored if not workload.is_variant]

        return self.derived("workloads_as_stored", [resources.WORKLOADS], read)

    def _owned_workloads(self) -> Sequence[Workload]:
        parents = {
            Identity("RayCluster", *key): Identity(owner["kind"], key[0], str(owner.get("name")))
            for key, obj in self.objects(resources.RAY_CLUSTERS).items()
            if has_ray_parent(obj) and (owner := controller_of(obj))
        }
        if self._has_queued_pods:
            parents |= {
                workload.owner: parent
                for workload in self.workloads_as_stored
                if (parent := self.parent_of_pods(workload))
            }
        return [
            replace(workload, owner=parents[workload.owner])
            if workload.owner in parents
            else workload
            for workload in self.workloads_as_stored
        ]

    @property
    def _has_queued_pods(self) -> bool:
        def look() -> bool:
            return any(each.owner.kind in ("Pod", POD_GROUP) for each in self.workloads_as_stored)

        return self.derived("has_queued_pods", [resources.WORKLOADS], look)

    def parent_of_pods(self, workload: Workload) -> Identity | None:
        """Return the Deployment or the like whose pods it stands for, if they were read."""
        names = workload.pod_names if workload.owner.kind in ("Pod", POD_GROUP) else []
        parent = names and parent_of(self.get(resources.PODS, names[0], workload.namespace))
        return Identity(parent.kind, workload.namespace, parent.name) if parent else None

    @cached_property
    def kueue_last_acted_at(self) -> datetime:
        """Work in any cohort tree shows that Kueue runs."""
        whole = replace(self, only={})
        times = (workload.reserved_at for workload in whole.workloads_as_stored)
        return max(filter(None, times), default=NO_TIME)

    @cached_property
    def jobs_by_uid(self) -> Mapping[str, Identity]:
        """Each job is here under its own UID, and under those of its Workloads."""
        claimed = {
            uid: workload.owner for workload in self.workloads for uid in workload.owner_uids
        }
        return claimed | {
            workload.uid: workload.owner for workload in self.workloads if workload.uid
        }

    def is_whole(self, obj: Obj) -> bool:
        """Tell whether it has all its fields, as in the saved output of `kubectl get`."""
        return bool(obj and (self.has_whole_objects or dig(obj, "metadata", "resourceVersion")))

    def flavor(self, name: str) -> ResourceFlavor:
        """A flavor that was not read is taken to have no taints and no node labels."""
        return self.flavors.get(name) or ResourceFlavor(name)

    def orders_by_past_usage(self, queue: ClusterQueue) -> bool:
        is_on = self.config.past_usage and self.kueue.features.has(Feature.ADMISSION_FAIR_SHARING)
        return queue.orders_by_past_usage and bool(is_on or not self.kueue.config)

    def ray_objects(self, scope: str | None) -> list[Obj]:
        every = (
            item for resource in resources.QUEUEABLE for item in self.objects(resource).items()
        )
        return [obj for (namespace, _), obj in every if scope in (None, namespace)]

    def queues_in(self, namespace: str) -> NamespaceQueues:
        return NamespaceQueues.of(self._default_marks.get(namespace, {}))

    def cluster_queue_name(self, workload: Workload) -> str:
        queue = self.local_queues.get((workload.namespace, workload.queue))
        return workload.admitting_queue or (queue.cluster_queue if queue else "")

    def job(self, identity: Identity) -> Obj:
        """Return an empty object for one that was not read."""
        kind, namespace, name = identity
        if kind == POD_GROUP:
            return self.pod_groups.get((namespace, name), {})
        adapter = adapter_named(kind)
        return self.get(adapter.resource, name, namespace) if adapter else {}

    @cached_property
    def pod_groups(self) -> Mapping[Key, Obj]:
        groups: dict[Key, list[Obj]] = {}
        for (namespace, _), pod in self.objects(resources.PODS).items():
            if (name := group_name(pod)) and not parent_of(pod):
                groups.setdefault((namespace, name), []).append(pod)
        return {key: group_of_pods(pods) for key, pods in groups.items()}

    def submitter_of(self, job: Identity) -> str:
        return annotation(self.job(job), SUBMITTER_ANNOTATION)

    @cached_property
    def submitters(self) -> Mapping[str, set[str]]:
        """The namespaces that have a LocalQueue for each ClusterQueue."""
        namespaces: dict[str, set[str]] = {}
        for queue in self.local_queues.values():
            namespaces.setdefault(queue.cluster_queue, set()).add(queue.namespace)
        return namespaces

    def namespace_matches(self, namespace: str, selector: Obj | None) -> bool | None:
        """Return None where the answer rests on labels that could not be read."""
        if not selector:
            return selector is not None
        found = self.get(resources.NAMESPACES, namespace)
        if not (found or namespace_labels_suffice(selector)):
            return None
        return selects(selector, {NAMESPACE_NAME_LABEL: namespace} | labels_of(found))

    def webhook_sees(self, namespace: str, configuration: Obj) -> bool:
        """Return False only where the configuration is known to leave the namespace out."""
        selectors = [
            map_at(hook, "namespaceSelector") for hook in list_at(configuration, "webhooks")
        ]
        return not selectors or any(
            self.namespace_matches(namespace, selector) is not False for selector in selectors
        )

    def kueue_manages(self, namespace: str) -> bool | None:
        config = self.kueue.config
        return self.namespace_matches(namespace, config.managed_namespaces) if config else None

    def why_unreadable(self, workload: Workload) -> str:
        """Name an object of its namespace that its answer rests on, and that cannot be read.

        The answers of other namespaces are worked out as if that part of the object were not there.
        """
        local = self.local_queues.get((workload.namespace, workload.queue))
        of_its_queue = local.fault if local else ""
        return workload.fault or of_its_queue or self.prices.faults.get(workload.namespace, "")

    @cached_property
    def _default_marks(self) -> dict[str, dict[str, QueueMark]]:
        marks: dict[str, dict[str, QueueMark]] = {}
        for (namespace, name), queue in self.local_queues.items():
            mark = QueueMark(queue.marked_default, queue.cluster_queue)
            marks.setdefault(namespace, {})[name] = mark
        return marks
