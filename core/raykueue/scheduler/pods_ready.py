"""Kueue's `waitForPodsReady.blockAdmission`, under which work is admitted one at a time."""

from raykueue.kueue.features import Feature
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo


class PodsReadyGate:
    def __init__(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        is_disabled = state.kueue.features.has(Feature.DISABLES_WAIT_FOR_PODS_READY)
        self.is_on = state.config.blocks_admission and not is_disabled
        self._unready: dict[WorkloadInfo, None] = {}
        for queue in snapshot.queues.values():
            for holder in snapshot.holders_in(queue):
                if not holder.workload.pods_ready:
                    self.add(holder)

    @property
    def awaited(self) -> WorkloadInfo | None:
        """The Workload whose pods have to be ready before anything more is admitted."""
        return next(iter(self._unready), None)

    def add(self, info: WorkloadInfo) -> None:
        if self.is_on:
            self._unready[info] = None

    def remove(self, info: WorkloadInfo) -> bool:
        """Return whether the Workload was awaited."""
        was_awaited = info in self._unready
        self._unready.pop(info, None)
        return was_awaited

    def turn_off(self) -> None:
        self.is_on = False
        self._unready = {}
