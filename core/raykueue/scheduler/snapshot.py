"""The scheduler's picture of a cluster. It alone changes, as work is added and taken away."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from raykueue.k8s import resources
from raykueue.k8s.objects import text_at
from raykueue.k8s.quantities import NANO, to_nanos
from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.workloads import ENDED, HOLDING, MULTIKUEUE, State, Workload
from raykueue.scheduler.admissibility import inactivity
from raykueue.scheduler.ordering import queue_order
from raykueue.scheduler.quota_tree import QueueNode, QuotaTrees, ResourceNode, Usage
from raykueue.scheduler.topology import NodeUsage, Topologies
from raykueue.scheduler.workload_info import Admission, WorkloadInfo
from raykueue.state.cluster_state import ClusterState

_PROVISIONING = "kueue.x-k8s.io/provisioning-request"


class Snapshot(QuotaTrees):
    def __init__(self, state: ClusterState) -> None:
        super().__init__(state.cohorts.values(), state.cluster_queues.values())
        self.state, features = state, state.kueue.features
        self.topologies = Topologies(state)
        self.has_topologies = features.has(Feature.TOPOLOGY_AWARE_SCHEDULING) or not features.known
        self._penalties: Counter[tuple[str, str, str]] = Counter()
        # Counts the steps of every search. Unlike a clock, it is the same on every run.
        self.effort = 0
        self._partly_hidden: set[ResourceNode] = set()
        self._hidden_quota = {
            each
            for each in (() if state.is_offline else self.queues.values())
            if not (
                state.flavors.keys() >= set(each.spec.flavors) and state.sees_tree_of(each.spec)
            )
        }
        for workload in state.workloads:
            is_stopping = workload.state == State.DEACTIVATED and workload.admitting_queue
            if (workload.state in HOLDING or is_stopping) and (
                queue := self.queues.get(workload.admitting_queue)
            ):
                self.add(
                    WorkloadInfo(
                        state, workload, queue, self._admission(workload), bool(workload.eviction)
                    )
                )
        counts = Counter(
            state.cluster_queue_name(each) for each in state.workloads if each.state not in ENDED
        )
        for name, queue in self.queues.items():
            queue.is_active = not inactivity(state, queue)
            aware = [
                bool(state.flavor(each).topology) and self.has_topologies
                for each in queue.spec.flavors
            ]
            queue.has_topology, queue.has_only_topology = any(aware), all(aware)
            is_seen = state.sees_workloads_of(name) or state.is_offline
            # A file saved while Kueue was at work has every Workload, and usage of another moment.
            is_counted = 0 < queue.spec.pending + queue.spec.reserving <= counts[name]
            if not is_seen or (state.is_assumed_whole(resources.WORKLOADS) and not is_counted):
                reported = queue.spec.reserved.items()
                unseen = {key: max(0, total - queue.usage.get(key, 0)) for key, total in reported}
                queue.add_usage(unseen)
                if not is_seen or any(unseen.values()):
                    self._partly_hidden.add(queue.root)

    def sees_work_under(self, root: ResourceNode) -> bool:
        """If not, usage is as the ClusterQueues report it, and no victim can be named."""
        return root not in self._partly_hidden

    def sees_quota_of(self, queue: QueueNode) -> bool:
        return queue not in self._hidden_quota

    def place_in_line(self, info: WorkloadInfo) -> tuple[object, ...]:
        return self.past_usage(info), *queue_order(self.state, info.workload)

    def add(self, info: WorkloadInfo) -> None:
        info.queue.workloads[info.workload.namespace, info.workload.name] = info
        self.charge(info)

    def remove(self, info: WorkloadInfo) -> None:
        del info.queue.workloads[info.workload.namespace, info.workload.name]
        self.charge(info, -1)
        info.admission, info.evicted = None, False

    def charge(self, info: WorkloadInfo, sign: int = 1) -> None:
        assert info.admission
        self._charge(info.queue, info.admission.usage, info.admission.node_usage, sign)

    @contextmanager
    def without(self, leaving: Iterable[WorkloadInfo]) -> Iterator[None]:
        for info in (gone := list(leaving)):
            self.charge(info, -1)
        yield
        for info in gone:
            self.charge(info)

    @contextmanager
    def reserving(self, queue: QueueNode, usage: Usage, node_usage: NodeUsage) -> Iterator[None]:
        self._charge(queue, usage, node_usage, 1)
        yield
        self._charge(queue, usage, node_usage, -1)

    def preempts_while_borrowing(self, queue: QueueNode) -> bool:
        policies = queue.spec.preemption
        reclaims_fairly = self.state.fair_sharing and policies.reclaim_within_cohort != NEVER
        return bool(reclaims_fairly) or policies.borrow_within_cohort != NEVER

    def check_controllers(self, queue: QueueNode, flavors: Iterable[str]) -> set[str]:
        checks = (
            self.state.get(resources.ADMISSION_CHECKS, each)
            for each in queue.spec.checks_on(set(flavors))
        )
        return {text_at(each, "spec", "controllerName") for each in checks}

    def places_at_once(self, queue: QueueNode, flavor: ResourceFlavor) -> bool:
        return self.topologies.can_place_on(flavor) and not self.nodes_come_later(
            queue, [flavor.name]
        )

    def nodes_come_later(self, queue: QueueNode, flavors: Iterable[str]) -> bool:
        """Whether they are made on request, or are in another cluster."""
        return bool(self.check_controllers(queue, flavors) & {MULTIKUEUE, _PROVISIONING})

    def past_usage(self, info: WorkloadInfo) -> float:
        """Of its LocalQueue, under admission fair sharing. Lower goes first."""
        state, key = self.state, (info.workload.namespace, info.workload.queue)
        if not (
            state.orders_by_past_usage(info.queue.spec) and (local := state.local_queues.get(key))
        ):
            return 0
        settings = state.config.past_usage
        weights, penalty = (
            (settings.resource_weights, settings.entry_penalty) if settings else ({}, 0)
        )
        usage = sum(
            weights.get(name, 1)
            * (local.consumed.get(name, 0) + penalty * self._penalties[*key, name])
            / NANO
            for name in sorted({*local.consumed, *info.queue.spec.covered})
        )
        return usage * NANO / local.weight_nanos if local.weight_nanos > 0 else math.inf

    def penalise(self, info: WorkloadInfo, usage: Usage) -> None:
        """Admission counts against a LocalQueue at once, before its usage is next sampled."""
        for (_, resource), amount in usage.items():
            self._penalties[info.workload.namespace, info.workload.queue, resource] += to_nanos(
                resource, amount
            )

    def _charge(self, queue: QueueNode, usage: Usage, node_usage: NodeUsage, sign: int) -> None:
        self.effort += 1
        queue.add_usage(usage, sign)
        for key, amount in node_usage.items():
            self.topologies.usage[key] += amount * sign

    def _admission(self, workload: Workload) -> Admission:
        flavors, requests, placements, node_usage = (
            {},
            {},
            {},
            Counter[tuple[tuple[str, ...], str]](),
        )
        for name, (chosen, amounts, placement) in workload.assignments.items():
            flavors[name], requests[name] = chosen, amounts
            if pods := sum(placement.values()):
                placements[name] = placement
                pod = {resource: amount // pods for resource, amount in requests[name].items()}
                for flavor in {
                    each for each in flavors[name].values() if self.state.flavor(each).topology
                }:
                    node_usage.update(self.topologies.usage_of(flavor, placement, pod))
        at = workload.reserved_at or self.state.taken_at
        return Admission(flavors, requests, workload.usage, placements, node_usage, at)
