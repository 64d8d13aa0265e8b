"""Each piece of work with its requests, position and cause: a row of `status`."""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import THIS, WATCH, Cause, merge_patch
from kubectl_raykueue.diagnosis.pending import PendingCauses
from kubectl_raykueue.diagnosis.sizing import Sizer
from kubectl_raykueue.diagnosis.starting import PendingPods, refused_by_kuberay
from kubectl_raykueue.diagnosis.unqueued import unqueued_cause
from kubectl_raykueue.lines import Lines
from kubectl_raykueue.reading.source import Read
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.kueue.pod_sets import total_usage
from raykueue.kueue.workloads import ENDED, State, Workload
from raykueue.objects import name_of, text_at
from raykueue.quantity import BadQuantity
from raykueue.ray.footprint import templates_of


class Row(NamedTuple):
    work: Work
    cluster_queue: str | None
    position: int | None
    # In Kueue's units.
    requests: dict[str, int] | None
    cause: Cause | None


class Diagnoser:
    def __init__(self, cluster: Cluster, every: Sequence[Work]) -> None:
        self._cluster = cluster
        waiting = [work.waiting for work in every if work.waiting]
        self.lines = Lines(cluster, waiting)
        self.sizer = Sizer(cluster)
        self._pending = PendingCauses(cluster, self.lines, self.sizer)
        self._pods = PendingPods(cluster)
        if any(work.state in (State.ADMITTED, State.UNMANAGED) for work in every):
            cluster.source.prefetch(self._pods.read)
        if waiting or not all(work.workload for work in every):
            cluster.installed.prefetch()
            cluster.prefetch(resources.LIMIT_RANGES)
        if waiting:
            cluster.prefetch_queues()
            cluster.source.prefetch(Read(resources.LOCAL_QUEUES))

    def row(self, work: Work) -> Row:
        cluster, waiting = self._cluster, work.waiting
        queue = cluster.local_queue(work.namespace, work.queue) if work.queue else None
        admitting = work.workload.admitting_queue if work.workload else ""
        cause = None if work.state in ENDED else refused_by_kuberay(work)
        requests = None
        if waiting:
            size = self.sizer.size(waiting)
            cause = cause or self._pending.cause(work, waiting, size)
            requests = size.total if waiting is work.workload else None
        return Row(
            work,
            admitting or (queue.cluster_queue if queue else "") or None,
            self.lines.position(waiting) if waiting else None,
            requests or self._requests(work),
            cause or self._cause_when_not_waiting(work),
        )

    def next_step(self, row: Row) -> str | None:
        if not (row.cause and row.cause.step):
            return None
        words = (row.work.target if word == THIS else [word] for word in row.cause.step)
        return self._cluster.kubectl(*(word for part in words for word in part))

    def _requests(self, work: Work) -> dict[str, int] | None:
        cluster, workload = self._cluster, work.workload
        try:
            if workload and (held := total_usage(each.usage for each in workload.held().values())):
                return held
            pod_sets = self.sizer.size(workload).pod_sets if workload else ()
            if not pod_sets:
                templates = templates_of(
                    work.obj, cluster.installed.kueue_abilities.charges_sidecars
                )
                pod_sets = cluster.charge(work.namespace, templates)
        except BadQuantity as error:
            cluster.notify(str(error))
            return None
        return total_usage(each.usage for each in pod_sets) if pod_sets else None

    def _cause_when_not_waiting(self, work: Work) -> Cause | None:
        workload = work.workload
        if work.state in (State.SUSPENDED, State.UNMANAGED):
            cause = unqueued_cause(self._cluster, work)
            return cause or (self._pods.cause(work) if work.state == State.UNMANAGED else None)
        if not workload or work.state in ENDED:
            return None
        target = f"{resources.WORKLOADS.full_name}/{name_of(workload.obj)}", "-n", work.namespace
        evicted = text_at(workload.eviction, "message")
        if work.state == State.DEACTIVATED:
            message = (
                "Its Workload has spec.active: false, so Kueue keeps it out of the queue. "
                f"{evicted}"
            )
            step = merge_patch(*target, change='{"spec":{"active":true}}')
            return Cause("Deactivated", message.strip(), step)
        if workload.eviction:
            return Cause(
                "BeingEvicted", f"It is being stopped, and will be queued again: {evicted}", WATCH
            )
        if work.state == State.RESERVED:
            return Cause("AdmissionCheckPending", _unready_checks(workload), ("describe", *target))
        return self._pods.cause(work)


def _unready_checks(workload: Workload) -> str:
    sentences = ["It holds quota, and is not yet admitted."]
    for check in workload.unready_checks:
        name, state, said = (text_at(check, key) for key in ("name", "state", "message"))
        sentences.append(f"Admission check {name} is {state}{': ' + said if said else '.'}")
    return " ".join(sentences)
