"""A ClusterState is the cluster as one user saw it at one time.

Every answer is a function of it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from msgspec import field
from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    annotation,
    controller_of,
    dotted,
    labels_of,
    list_at,
    map_at,
)
from raykueue.k8s.quantities import BadQuantity, capped_nanos_at
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL, namespace_labels_suffice, selects
from raykueue.kueue.cluster_queues import ClusterQueue, read_cluster_queue
from raykueue.kueue.cohorts import Cohort, CohortMember, read_cohort
from raykueue.kueue.config import PODS_READY_SECONDS, KueueConfig, PodsReady
from raykueue.kueue.devices import Devices, classes_by_resource, classes_shown_by
from raykueue.kueue.features import Feature, Features, Release
from raykueue.kueue.flavors import ResourceFlavor, read_flavor
from raykueue.kueue.labels import SUBMITTER_ANNOTATION
from raykueue.kueue.local_queues import LocalQueue, NamespaceQueues, QueueMark, read_local_queue
from raykueue.kueue.messages import PODS_READY_TIMEOUT
from raykueue.kueue.pod_sets import (
    PodSet,
    Pricing,
    Template,
    charge,
    limit_range_fault,
    read_bounds,
)
from raykueue.kueue.policies import QueuePolicy, policy_for
from raykueue.kueue.workloads import Identity, State, Workload, read_workload
from raykueue.ray.kinds import KINDS, has_ray_parent
from raykueue.ray.runtime.report import RayReport, read_report
from raykueue.state.installations import (
    KueueInstallation,
    WebhookInstallation,
    find_kueue,
    find_webhook,
)
from raykueue.state.listings import Hidden, Key, Listings

_OF_CHARGES = (resources.LIMIT_RANGES, resources.RUNTIME_CLASSES)
_OF_QUOTA = {
    resources.CLUSTER_QUEUES,
    resources.COHORTS,
    resources.FLAVORS,
    resources.TOPOLOGIES,
    resources.NAMESPACES,
}


class ClusterState(Listings, frozen=True, kw_only=True, dict=True):
    # It stands in for the clock.
    taken_at: datetime = NO_TIME
    # What the user says of Kueue, in place of what is read.
    kueue_release: Release | None = None
    kueue_gates: Mapping[str, bool] = {}
    # A snapshot keeps only some fields of each object.
    has_whole_objects: bool = True
    # A charge has rested on these kinds. `replace` hands it on.
    _guessed_at: set[resources.Resource] = field(default_factory=set)

    @cached_property
    def kueue(self) -> KueueInstallation:
        found = find_kueue(self)
        release = found.features.release
        gates = found.features.gates
        known = found.features.known
        gates = {**gates, **self.kueue_gates}
        known = known or bool(self.kueue_release)
        return replace(
            found,
            features=Features(self.kueue_release or release, gates, known, found.features.evidence),
        )

    @cached_property
    def webhook(self) -> WebhookInstallation:
        return find_webhook(self)

    @cached_property
    def config(self) -> KueueConfig:
        """This is Kueue's configuration, or else the one that it ships with."""
        return self.kueue.config or KueueConfig()

    @cached_property
    def pods_ready(self) -> PodsReady | None:
        """This is None where `waitForPodsReady` is off, or is not known to be on."""
        features, config = self.kueue.features, self.kueue.config
        if not config or features.has(Feature.DISABLES_WAIT_FOR_PODS_READY):
            return None
        if not features.has(Feature.WAITS_FOR_PODS_READY):
            return config.pods_ready
        given = config.pods_ready or (PodsReady(PODS_READY_SECONDS) if features.known else None)
        if given and given.recovery_timeout is None:
            return replace(given, recovery_timeout=given.timeout)
        return given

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

    @property
    def cohort_members(self) -> list[CohortMember]:
        return [*self.cohorts.values(), *self.cluster_queues.values()]

    @cached_property
    def has_policies(self) -> bool:
        return any(member.policies for member in self.cohort_members)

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
    def has_asked_ray(self) -> bool:
        return any(read.resource == resources.RAY_REPORTS for read in self.listings)

    @cached_property
    def ray_reports(self) -> Mapping[Key, RayReport]:
        return self.values(resources.RAY_REPORTS, read_report)

    @cached_property
    def falls_short(self) -> bool:
        """This tells whether the reader was refused something that the monitor may have seen."""
        hidden = (Hidden.FORBIDDEN, Hidden.NOT_IN_SNAPSHOT)
        return any(report.failure for report in self.ray_reports.values()) or any(
            listing.hidden in hidden and read.resource != resources.RAY_REPORTS
            for read, listing in self.listings.items()
        )

    @cached_property
    def workloads(self) -> Sequence[Workload]:
        """Each Workload has its top-level object as its owner, even where a child cluster stands
        between.
        """
        basis = resources.RAY_CLUSTERS, resources.WORKLOADS
        return self.derived(Workload, basis, self._owned_workloads)

    @property
    def workloads_as_stored(self) -> Iterable[Workload]:
        """These skip the search for top-level owners, which a long list makes slow."""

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
        return [
            replace(workload, owner=parents[workload.owner])
            if workload.owner in parents
            else workload
            for workload in self.workloads_as_stored
        ]

    @property
    def has_device_claims(self) -> bool:
        def look() -> bool:
            stored = self.workloads_as_stored
            return any(
                workload.claims_devices for workload in stored if workload.state == State.QUEUED
            )

        return self.derived("has_device_claims", [resources.WORKLOADS], look)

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

    def queues_kind(self, kind: str) -> bool:
        """Before Kueue knew RayServices, it queued their clusters, which inherit their labels."""
        by_child = kind == "RayService" and not self.kueue.features.has(Feature.RAY_SERVICE)
        return self.config.integrates("RayCluster" if by_child else kind)

    def flavor(self, name: str) -> ResourceFlavor:
        """A flavor that was not read is taken to have no taints and no node labels."""
        return self.flavors.get(name) or ResourceFlavor(name)

    def queued_at(self, workload: Workload) -> datetime:
        """This gives the time that decides its place in line.

        Some evictions send it to the back.
        """
        eviction = workload.eviction
        if not (eviction and eviction.since):
            return workload.created
        timed_out = eviction.reason == PODS_READY_TIMEOUT and self.config.requeues_by_eviction_time
        return (
            eviction.since if timed_out or eviction.reason == "AdmissionCheck" else workload.created
        )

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

    def submitter_of(self, job: Identity) -> str:
        """The webhook notes this on Ray objects. It is empty for other work."""
        kind = KINDS.get(job.kind)
        obj = self.get(kind.resource, job.name, job.namespace) if kind else {}
        return annotation(obj, SUBMITTER_ANNOTATION)

    def policy_of(self, cluster_queue: str) -> QueuePolicy:
        return policy_for(self.cluster_queues.get(cluster_queue), self.cohorts)

    def tree_of(self, cluster_queue: str) -> str:
        """This gives a name that the ClusterQueues of one cohort tree have in common."""
        queue = self.cluster_queues.get(cluster_queue)
        return self.root_above(queue.parent) if queue and queue.parent else f"/{cluster_queue}"

    def root_above(self, cohort: str) -> str:
        """Where the Cohorts form a cycle, this gives the first of those by name."""
        climbed: dict[str, None] = {}
        while cohort in self.cohorts and self.cohorts[cohort].parent:
            if cohort in climbed:
                path = list(climbed)
                return min(path[path.index(cohort) :])
            climbed[cohort] = None
            cohort = self.cohorts[cohort].parent
        return cohort

    def sees_tree_of(self, queue: ClusterQueue) -> bool:
        return not queue.parent or (
            self.sees(resources.COHORTS) and self.sees(resources.CLUSTER_QUEUES)
        )

    def sees_workloads_of(self, cluster_queue: str) -> bool:
        """This tells whether its Workloads were read in every namespace that can submit to it."""
        if self.sees(resources.WORKLOADS) or self.hidden(resources.WORKLOADS):
            return self.sees(resources.WORKLOADS)
        return self.sees(resources.LOCAL_QUEUES) and all(
            self.sees(resources.WORKLOADS, submitter)
            for submitter in self.submitters.get(cluster_queue, ())
        )

    @cached_property
    def submitters(self) -> Mapping[str, set[str]]:
        """These are the namespaces that have a LocalQueue for each ClusterQueue."""
        namespaces: dict[str, set[str]] = {}
        for queue in self.local_queues.values():
            namespaces.setdefault(queue.cluster_queue, set()).add(queue.namespace)
        return namespaces

    def namespace_matches(self, namespace: str, selector: Obj | None) -> bool | None:
        """This gives None where the answer rests on labels that could not be read."""
        if not selector:
            return selector is not None
        found = self.get(resources.NAMESPACES, namespace)
        if not (found or namespace_labels_suffice(selector)):
            return None
        return selects(selector, {NAMESPACE_NAME_LABEL: namespace} | labels_of(found))

    def webhook_sees(self, namespace: str, configuration: Obj) -> bool:
        """This is False only where the configuration is known to leave the namespace out."""
        selectors = [
            map_at(hook, "namespaceSelector") for hook in list_at(configuration, "webhooks")
        ]
        return not selectors or any(
            self.namespace_matches(namespace, selector) is not False for selector in selectors
        )

    def kueue_manages(self, namespace: str) -> bool | None:
        config = self.kueue.config
        return self.namespace_matches(namespace, config.managed_namespaces) if config else None

    def pricing_in(self, namespace: str) -> Pricing:
        return self._pricing.get(namespace) or self._pricing[""]

    def charge(self, namespace: str, templates: Sequence[Template]) -> Sequence[PodSet]:
        self._guessed_at.update(kind for template in templates for kind in template.rests_on)
        return [charge(template, self.pricing_in(namespace)) for template in templates]

    def pod_sets(self, workload: Workload) -> Sequence[PodSet]:
        if workload.pod_sets is not None:
            return workload.pod_sets
        if workload not in self._pod_sets:
            self._pod_sets[workload] = self._read_pod_sets(workload)
        return self._pod_sets[workload]

    def why_unreadable(self, workload: Workload) -> str:
        """This names an object of its namespace that its answer rests on, and that cannot be read.

        The answers of other namespaces are worked out as if that part of the object were not there.
        """
        local = self.local_queues.get((workload.namespace, workload.queue))
        of_its_queue = local.fault if local else ""
        return (
            workload.fault or of_its_queue or self._limit_range_faults.get(workload.namespace, "")
        )

    def notices(self, *, rests_on_quota: bool = True, is_of_all: bool = False) -> Iterator[str]:
        """These tell what could not be read, where that could change what has been worked out."""
        needless = set(() if is_of_all else _OF_CHARGES) - self._guessed_at
        yield from self.hidden_kinds(needless if rests_on_quota else needless | _OF_QUOTA)
        reason = self.hidden(resources.CONFIG_MAPS)
        if rests_on_quota and reason and not (self.kueue.config or self.is_offline):
            yield f"Kueue's ConfigMap could not be read ({reason}); assuming its defaults"

    def _read_pod_sets(self, workload: Workload) -> Sequence[PodSet]:
        """A sweep has many pod sets of one shape, as have most heads. Each is worked out once."""
        priced_as = workload.namespace if workload.namespace in self._pricing else ""
        pod_sets = []
        every_basis: list[resources.Resource] = []
        is_certain = self.kueue.config is not None
        for index, shape in enumerate(workload.shapes):
            if (key := (priced_as, shape)) not in self._charged:
                try:
                    template = workload.template(index)
                except BadQuantity as error:
                    # One job's slip must not cost the rest of its cohort their answers.
                    return [PodSet(dotted(error.path), 1, {}, {}, faults=(error.problem,))]
                self._charged[key] = charge(template, self._pricing[priced_as]), template.rests_on
            pod_set, rests_on = self._charged[key]
            pod_sets.append(pod_set)
            every_basis += rests_on
            is_certain = is_certain and not pod_set.doubts
            for resource in rests_on:
                if not self.sees(resource, workload.namespace):
                    is_certain = False
        if is_certain or not (reported := workload.reported_requests):
            if not workload.admitting_queue:
                self._guessed_at.update(every_basis)
            return pod_sets
        return [
            replace(pod_set, usage=reported[pod_set.name], doubts=())
            if pod_set.name in reported
            else pod_set
            for pod_set in pod_sets
        ]

    @cached_property
    def _pod_sets(self) -> dict[Workload, Sequence[PodSet]]:
        return {}

    @cached_property
    def _charged(self) -> dict[tuple[str, bytes], tuple[PodSet, Sequence[resources.Resource]]]:
        return {}

    @cached_property
    def _pricing(self) -> dict[str, Pricing]:
        """The keys are namespaces, and the empty name stands for those with no settings."""
        overheads = {
            name: {
                resource: capped_nanos_at(obj, "overhead", "podFixed", resource) or 0
                for resource in map_at(obj, "overhead", "podFixed")
            }
            for (_, name), obj in self.objects(resources.RUNTIME_CLASSES).items()
        }
        ranges: dict[str, list[Obj]] = {"": []}
        faults = self.values(resources.LIMIT_RANGES, limit_range_fault)
        for (namespace, name), obj in self.objects(resources.LIMIT_RANGES).items():
            if not faults[namespace, name]:
                ranges.setdefault(namespace, []).append(obj)
        templates: dict[str, dict[str, Obj]] = {}
        for (namespace, name), obj in self.objects(resources.CLAIM_TEMPLATES).items():
            templates.setdefault(namespace, {})[name] = obj
        classes = classes_by_resource(self.objects(resources.DEVICE_CLASSES).values())
        if self.config.device_mappings and not self.sees(resources.DEVICE_CLASSES):
            charges = (pair for workload in self.workloads for pair in workload.charges())
            classes = classes_shown_by(charges, self.config)
        return {
            namespace: Pricing(
                self.config,
                read_bounds(ranges.get(namespace, ()), "Container"),
                read_bounds(ranges.get(namespace, ()), "Pod"),
                overheads,
                self.kueue.features,
                Devices(
                    templates.get(namespace, {}),
                    classes,
                    sees_templates=self.sees(resources.CLAIM_TEMPLATES, namespace or None),
                    sees_classes=self.sees(resources.DEVICE_CLASSES),
                    sees_config=self.kueue.config is not None,
                ),
            )
            for namespace in {*ranges, *templates, *self.seen_in(resources.CLAIM_TEMPLATES)}
        }

    @cached_property
    def _limit_range_faults(self) -> dict[str, str]:
        """The keys are namespaces."""
        faults = self.values(resources.LIMIT_RANGES, limit_range_fault)
        return {namespace: fault for (namespace, _), fault in faults.items() if fault}

    @cached_property
    def _default_marks(self) -> dict[str, dict[str, QueueMark]]:
        marks: dict[str, dict[str, QueueMark]] = {}
        for (namespace, name), queue in self.local_queues.items():
            mark = QueueMark(queue.marked_default, queue.cluster_queue)
            marks.setdefault(namespace, {})[name] = mark
        return marks
