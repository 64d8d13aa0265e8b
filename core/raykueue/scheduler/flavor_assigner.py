"""Flavor assignment, as in Kueue's `pkg/scheduler/flavorassigner`, without preemption."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from raykueue.causes import Cause
from raykueue.kueue.cluster_queues import NEVER, ResourceGroup
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor, matches_affinity, untolerated_taint
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import PodSetAssignment
from raykueue.scheduler.obstacles import FLAVOR_CAUSES, Obstacle, Shortfall
from raykueue.scheduler.snapshot import QueueNode, ResourceNode
from raykueue.state.cluster_state import ClusterState

_MOST_ATTEMPTS = 256
# Where the search of a pod set's resource group goes on, by the index of each.
_Resume = dict[tuple[int, int], int]


@dataclass
class Assignment:
    flavors: dict[str, dict[str, str]] = field(default_factory=dict)
    taken: Counter[FlavorResource] = field(default_factory=Counter)
    resume: _Resume = field(default_factory=dict)
    obstacle: Obstacle | None = None


class _Option(NamedTuple):
    flavor: str
    borrow_height: int
    obstacle: Obstacle | None = None
    # It does not fit, but Kueue would look for work to preempt, and so goes on to later pod sets.
    reclaimable: bool = False


@dataclass
class FlavorAssigner:
    state: ClusterState
    queue: QueueNode
    held: Mapping[str, PodSetAssignment]
    idle: bool

    def assign(self, pod_sets: Sequence[PodSet]) -> Assignment:
        """After a failure Kueue retries at once, each pod set going on from its last flavor."""
        attempts: list[Assignment] = []
        resume: _Resume = {}
        while len(attempts) < _MOST_ATTEMPTS:
            attempt = self._attempt(pod_sets, resume)
            if not attempt.obstacle:
                return attempt
            resume = attempt.resume
            repeats = any(resume == earlier.resume for earlier in attempts)
            attempts.append(attempt)
            if not resume or repeats:
                break
        waits = (
            each for each in attempts if each.obstacle and each.obstacle.cause == FLAVOR_CAUSES[0]
        )
        return next(waits, attempts[0])

    def _attempt(self, pod_sets: Sequence[PodSet], resume: _Resume) -> Assignment:
        attempt = Assignment()
        groups = self.queue.spec.groups
        covered = {resource for group in groups for resource in group.resources}
        for p, pod_set in enumerate(pod_sets):
            requests = dict(pod_set.usage)
            if "pods" in covered:
                requests["pods"] = pod_set.count
            if held := self.held.get(pod_set.name):
                requests = {name: size - held.usage.get(name, 0) for name, size in requests.items()}
            uncovered = [name for name, size in requests.items() if size and name not in covered]
            may_ignore = self.state.kueue.features.has(Feature.QUOTA_CHECK_STRATEGY)
            if uncovered and not (may_ignore and self.state.config.ignores_undeclared_resources):
                attempt.obstacle = Obstacle(
                    Cause.RESOURCE_NOT_COVERED, pod_set, resource=min(uncovered)
                )
                return attempt
            chosen: dict[str, str] = {}
            progress: _Resume = {}
            for g, group in enumerate(groups):
                wanted = {name: size for name, size in requests.items() if name in group.resources}
                if not wanted:
                    continue
                option, after = self._choose(pod_set, wanted, group, resume.get((p, g), 0), attempt)
                if option.obstacle and not option.reclaimable:
                    attempt.obstacle = option.obstacle
                    return attempt
                attempt.obstacle = attempt.obstacle or option.obstacle
                chosen |= dict.fromkeys(wanted, option.flavor)
                if after < len(group.flavors):
                    progress[p, g] = after
            attempt.flavors[pod_set.name] = chosen
            attempt.resume |= progress
            for name, flavor in chosen.items():
                attempt.taken[FlavorResource(flavor, name)] += requests[name]
        return attempt

    def _choose(
        self,
        pod_set: PodSet,
        wanted: dict[str, int],
        group: ResourceGroup,
        start: int,
        attempt: Assignment,
    ) -> tuple[_Option, int]:
        """The flavor for one resource group, and the index after the last one tried."""
        held = self.held.get(pod_set.name)
        kept = held and {held.flavors[name] for name in wanted if name in held.flavors}
        searches_on = self.queue.spec.searches_past_borrowing
        options = []
        for index, flavor in enumerate(group.flavors[start:], start):
            if kept and flavor not in kept:
                continue
            option = self._option(pod_set, wanted, flavor, attempt.taken)
            if not option.obstacle and not (option.borrow_height and searches_on):
                return option, index + 1
            options.append(option)
        none = _Option("", 0, Obstacle(Cause.RESOURCE_NOT_COVERED, pod_set, resource=min(wanted)))
        return min(options, key=_preference, default=none), len(group.flavors)

    def _option(
        self, pod_set: PodSet, wanted: dict[str, int], name: str, taken: Counter[FlavorResource]
    ) -> _Option:
        flavor = self.state.flavors.get(name) or ResourceFlavor(name)
        policy = self.queue.spec.preemption
        if untolerated_taint(pod_set.spec, flavor):
            return _Option(name, 0, Obstacle(Cause.UNTOLERATED_TAINT, pod_set, name))
        if not matches_affinity(pod_set.spec, flavor):
            return _Option(name, 0, Obstacle(Cause.NODE_AFFINITY_MISMATCH, pod_set, name))
        height, reclaimable, obstacles = 0, True, []
        for resource in sorted(wanted, key=_accelerators_first):
            key = FlavorResource(name, resource)
            size, maximum = taken[key] + wanted[resource], self.queue.maximum.get(key, 0)
            borrow_height, below_root = self._borrowing(key, size)
            height = max(height, borrow_height)
            if size <= (maximum if self.idle else min(maximum, self.queue.available(key))):
                continue
            cause = Cause.EXCEEDS_MAX_QUOTA if size > maximum else Cause.WAITING_FOR_QUOTA
            shortfall = Shortfall(resource, name, size, self.queue.available(key), maximum)
            obstacles.append(Obstacle(cause, pod_set, name, resource, shortfall))
            reclaimable &= size <= maximum and (
                size <= self.queue.quota(key).nominal
                or below_root
                or policy.borrow_within_cohort != NEVER
                or (bool(self.state.fair_sharing) and policy.reclaim_within_cohort != NEVER)
            )
        worst = max(obstacles, key=lambda each: FLAVOR_CAUSES.index(each.cause), default=None)
        return _Option(name, height, worst, reclaimable)

    def _borrowing(self, key: FlavorResource, size: int) -> tuple[int, bool]:
        """The height of the lowest subtree that has room, and whether that is below the root."""
        node: ResourceNode = self.queue
        for node in self.queue.lineage():
            used = 0 if self.idle else node.usage.get(key, 0)
            if used + size <= node.subtree.get(key, 0):
                return node.height, node.parent is not None
            size -= max(0, node.local.get(key, 0) - used)
        return node.height, False


def _preference(option: _Option) -> tuple[int, bool, int, float]:
    if not option.obstacle:
        return -1, False, option.borrow_height, 0
    shortfall, gap = option.obstacle.shortfall, 0.0
    if shortfall and shortfall.requested:
        waits = option.obstacle.cause == Cause.WAITING_FOR_QUOTA
        gap = -((shortfall.available if waits else shortfall.maximum) or 0) / shortfall.requested
    if option.reclaimable:
        return 0, False, option.borrow_height, 0
    return FLAVOR_CAUSES.index(option.obstacle.cause), True, 0, gap


def _accelerators_first(resource: str) -> tuple[bool, str]:
    return "/" not in resource, resource
