"""How a Workload would come by one resource on one flavor: Kueue's `fitsResourceQuota`."""

from collections.abc import Sequence
from typing import NamedTuple

from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.obstacles import Shortfall
from raykueue.scheduler.preemption.search import Search, Target
from raykueue.scheduler.preemption.targets import find_targets


class Claim(NamedTuple):
    key: FlavorResource
    mode: Mode
    # The height of the lowest Cohort that has enough, and 0 if the queue itself has.
    height: int
    shortfall: Shortfall | None = None
    exceeds_maximum: bool = False
    # Victims that make room for this resource alone, or None where no search was made.
    targets: Sequence[Target] | None = None


def claim_quota(
    snapshot: Snapshot, info: WorkloadInfo, against: Against, key: FlavorResource, size: int
) -> Claim:
    queue = info.queue
    is_idle = against == Against.IDLE_CLUSTER
    maximum = queue.maximum.get(key, 0)
    height, is_below_root = queue.borrowing_height(key, size, as_if_idle=is_idle)
    if size <= maximum and (is_idle or size <= queue.available(key)):
        return Claim(key, Mode.FIT, height)
    shortfall = Shortfall(key.resource, key.flavor, size, queue.available(key), maximum)
    if size > maximum:
        return Claim(key, Mode.NO_FIT, 0, shortfall, exceeds_maximum=True)
    is_its_own = size <= queue.quota(key).nominal or is_below_root
    if not (is_its_own or snapshot.preempts_while_borrowing(queue)):
        return Claim(key, Mode.NO_FIT, 0, shortfall)
    if against != Against.CLUSTER:
        return Claim(key, Mode.NO_CANDIDATES, height, shortfall)
    # Kueue's preemption oracle: what would preempting for this resource alone take?
    targets = find_targets(Search(snapshot, info, {key: size}, [key]))
    if not (victims := [victim for victim, _ in targets]):
        return Claim(key, Mode.NO_CANDIDATES, height, shortfall, targets=targets)
    with snapshot.without(victims):
        height, _ = queue.borrowing_height(key, size)
    preempts_its_own = any(victim.queue is queue for victim in victims)
    mode = Mode.PREEMPT if preempts_its_own else Mode.RECLAIM
    return Claim(key, mode, height, shortfall, targets=targets)
