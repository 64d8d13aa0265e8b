"""Flavor assignment, as in Kueue's `pkg/scheduler/flavorassigner`, without preemption."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from raykueue.kueue.config import KueueConfig
from raykueue.kueue.flavors import matches_affinity, untolerated_taint
from raykueue.kueue.holders import ResourceGroup
from raykueue.kueue.local_queues import Pair
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.tree import Node
from raykueue.objects import Obj

When = Literal["now", "wait", "never"]

# From nearest to fitting to furthest from it.
OBSTACLES = (
    "WaitingForQuota",
    "ExceedsMaxQuota",
    "UntoleratedTaint",
    "NodeAffinityMismatch",
    "ResourceNotCovered",
)
_MOST_ATTEMPTS = 256


class Shortfall(NamedTuple):
    resource: str
    flavor: str
    # With what earlier pod sets take of the same flavor, as Kueue counts it.
    requested: int | None
    available: int | None
    maximum: int | None


class Obstacle(NamedTuple):
    cause: str
    pod_set: PodSet
    flavor: str = ""
    resource: str = ""
    shortfall: Shortfall | None = None


class Fit(NamedTuple):
    when: When
    # Pod set to resource to flavor. For `wait`, what it would get on an idle cluster.
    flavors: Mapping[str, Mapping[str, str]]
    obstacle: Obstacle | None = None


class Held(NamedTuple):
    """What a pod set of an elastic job already holds, which a scale-up keeps."""

    flavors: Mapping[str, str]
    usage: Mapping[str, int]


def fit(
    pod_sets: Sequence[PodSet],
    queue: Node,
    flavors: Mapping[str, Obj],
    config: KueueConfig,
    held: Mapping[str, Held] | None = None,
) -> Fit:
    """A flavor that is not in `flavors` is taken to have no taints and no node labels."""
    today = _Assigner(queue, flavors, config, held or {}, idle=False).assign(pod_sets)
    if not today.obstacle:
        return Fit("now", today.flavors)
    # Kueue stops at the first pod set that has to wait, which can hide one that never fits.
    idle = _Assigner(queue, flavors, config, held or {}, idle=True).assign(pod_sets)
    if idle.obstacle:
        return Fit("never", {}, idle.obstacle)
    return Fit("wait", idle.flavors, today.obstacle._replace(cause="WaitingForQuota"))


# Where the search of a pod set's resource group goes on, by the index of each.
_Resume = dict[tuple[int, int], int]


@dataclass
class _Attempt:
    flavors: dict[str, dict[str, str]] = field(default_factory=dict)
    taken: Counter[Pair] = field(default_factory=Counter)
    resume: _Resume = field(default_factory=dict)
    obstacle: Obstacle | None = None


class _Option(NamedTuple):
    flavor: str
    borrow_height: int
    obstacle: Obstacle | None = None
    # It does not fit, but Kueue would look for work to preempt, and so goes on to later pod sets.
    reclaimable: bool = False


@dataclass
class _Assigner:
    queue: Node
    flavors: Mapping[str, Obj]
    config: KueueConfig
    held: Mapping[str, Held]
    idle: bool

    def assign(self, pod_sets: Sequence[PodSet]) -> _Attempt:
        """After a failure Kueue retries at once, each pod set going on from its last flavor."""
        attempts: list[_Attempt] = []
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
        waits = (each for each in attempts if each.obstacle and each.obstacle.cause == OBSTACLES[0])
        return next(waits, attempts[0])

    def _attempt(self, pod_sets: Sequence[PodSet], resume: _Resume) -> _Attempt:
        attempt = _Attempt()
        groups = self.queue.holder.groups
        covered = {resource for group in groups for resource in group.resources}
        for p, pod_set in enumerate(pod_sets):
            requests = dict(pod_set.usage)
            if "pods" in covered:
                requests["pods"] = pod_set.count
            if held := self.held.get(pod_set.name):
                requests = {name: size - held.usage.get(name, 0) for name, size in requests.items()}
            uncovered = [name for name, size in requests.items() if size and name not in covered]
            if uncovered and not self.config.ignores_undeclared_resources:
                attempt.obstacle = Obstacle("ResourceNotCovered", pod_set, resource=min(uncovered))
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
                attempt.taken[flavor, name] += requests[name]
        return attempt

    def _choose(
        self,
        pod_set: PodSet,
        wanted: dict[str, int],
        group: ResourceGroup,
        start: int,
        attempt: _Attempt,
    ) -> tuple[_Option, int]:
        """The flavor for one resource group, and the index after the last one tried."""
        held = self.held.get(pod_set.name)
        kept = held and {held.flavors[name] for name in wanted if name in held.flavors}
        searches_on = self.queue.holder.tries_next_flavor_before_borrowing
        options = []
        for index, flavor in enumerate(group.flavors[start:], start):
            if kept and flavor not in kept:
                continue
            option = self._option(pod_set, wanted, flavor, attempt.taken)
            if not option.obstacle and not (option.borrow_height and searches_on):
                return option, index + 1
            options.append(option)
        none = _Option("", 0, Obstacle("ResourceNotCovered", pod_set, resource=min(wanted)))
        return min(options, key=_preference, default=none), len(group.flavors)

    def _option(
        self, pod_set: PodSet, wanted: dict[str, int], name: str, taken: Counter[Pair]
    ) -> _Option:
        flavor = self.flavors.get(name, {})
        if untolerated_taint(pod_set.spec, flavor):
            return _Option(name, 0, Obstacle("UntoleratedTaint", pod_set, name))
        if not matches_affinity(pod_set.spec, flavor):
            return _Option(name, 0, Obstacle("NodeAffinityMismatch", pod_set, name))
        height, reclaimable, obstacles = 0, True, []
        for resource in sorted(wanted, key=_accelerators_first):
            pair = name, resource
            size, maximum = taken[pair] + wanted[resource], self.queue.maximum.get(pair, 0)
            borrow_height, below_root = self._borrowing(pair, size)
            height = max(height, borrow_height)
            if size <= (maximum if self.idle else min(maximum, self.queue.available(pair))):
                continue
            cause = "ExceedsMaxQuota" if size > maximum else "WaitingForQuota"
            shortfall = Shortfall(resource, name, size, self.queue.available(pair), maximum)
            obstacles.append(Obstacle(cause, pod_set, name, resource, shortfall))
            reclaimable &= size <= maximum and (
                size <= self.queue.quota(pair).nominal
                or below_root
                or self.queue.holder.preempts_while_borrowing(self.config.fair_sharing)
            )
        worst = max(obstacles, key=lambda each: OBSTACLES.index(each.cause), default=None)
        return _Option(name, height, worst, reclaimable)

    def _borrowing(self, pair: Pair, size: int) -> tuple[int, bool]:
        """The height of the lowest subtree that has room, and whether that is below the root."""
        node = self.queue
        for node in self.queue.lineage():
            used = 0 if self.idle else node.usage.get(pair, 0)
            if used + size <= node.subtree.get(pair, 0):
                return node.height, node.parent is not None
            size -= max(0, node.kept(pair) - used)
        return node.height, False


def _preference(option: _Option) -> tuple[int, bool, int, float]:
    if not option.obstacle:
        return -1, False, option.borrow_height, 0
    shortfall, gap = option.obstacle.shortfall, 0.0
    if shortfall and shortfall.requested:
        waits = option.obstacle.cause == "WaitingForQuota"
        gap = -((shortfall.available if waits else shortfall.maximum) or 0) / shortfall.requested
    if option.reclaimable:
        return 0, False, option.borrow_height, 0
    return OBSTACLES.index(option.obstacle.cause), True, 0, gap


def _accelerators_first(resource: str) -> tuple[bool, str]:
    return "/" not in resource, resource
