"""Who stands where in each ClusterQueue."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.reading.source import Read
from raykueue import resources
from raykueue.errors import ApiError, Unreachable
from raykueue.kube.api import Api
from raykueue.kueue.local_queues import LocalQueue
from raykueue.kueue.workloads import State, Workload, in_queue_order
from raykueue.objects import Obj, int_at, list_at, map_at, namespace_of, namespaced_name

# The visibility API takes one call for each LocalQueue. Past this many, one list is cheaper.
_MOST_VISIBILITY_CALLS = 20
_VISIBILITY_LIMIT = 100_000

_Key = tuple[str, str]


class Line(NamedTuple):
    workloads: list[Workload]
    # Whether it has the Workloads of every namespace.
    whole: bool


class Lines:
    def __init__(self, cluster: Cluster, of_interest: Iterable[Workload]) -> None:
        self._cluster = cluster
        self._local_queues = {(namespace_of(each.obj), each.queue) for each in of_interest}
        self._positions: dict[str, dict[_Key, int]] = {}

    def position(self, workload: Workload) -> int | None:
        if position := self._reported.get(namespaced_name(workload.obj)):
            return position
        queue = self._cluster.local_queue(namespace_of(workload.obj), workload.queue)
        if not queue:
            return None
        name = queue.cluster_queue
        if name not in self._positions:
            line = self.line(name)
            in_order = line.workloads if line.whole and self._order_is_known(name) else []
            self._positions[name] = {
                namespaced_name(each.obj): n for n, each in enumerate(in_order, 1)
            }
        return self._positions[name].get(namespaced_name(workload.obj))

    def line(self, cluster_queue: str) -> Line:
        lines, whole = self._lines
        workloads = lines.get(cluster_queue, [])
        if whole and not self._cluster.source.spans_namespaces:
            node = self._cluster.forest.queues.get(cluster_queue)
            whole = not node or node.holder.pending <= len(workloads)
        return Line(workloads, whole)

    def _order_is_known(self, cluster_queue: str) -> bool:
        node = self._cluster.forest.queues.get(cluster_queue)
        if node and node.holder.orders_by_past_usage:
            self._cluster.notify(
                f"ClusterQueue {cluster_queue} orders work by past usage, "
                "so only Kueue's visibility API can give positions"
            )
            return False
        return True

    @cached_property
    def _lines(self) -> tuple[dict[str, list[Workload]], bool]:
        cluster = self._cluster
        queues, workloads = cluster.list(resources.LOCAL_QUEUES), cluster.list(resources.WORKLOADS)
        whole = not (queues.hidden or workloads.hidden)
        if whole and cluster.scope:
            all_queues = cluster.read(Read(resources.LOCAL_QUEUES))
            whole = not all_queues.hidden
            # Most ClusterQueues serve one namespace, and the list of all Workloads can be huge.
            if whole and self._is_shared(queues.objects, all_queues.objects):
                all_workloads = cluster.read(Read(resources.WORKLOADS))
                if whole := not all_workloads.hidden:
                    queues, workloads = all_queues, all_workloads
        # Kueue takes the work of a stopped LocalQueue out of the line.
        feeds = {
            namespaced_name(q.obj): q.cluster_queue
            for q in map(LocalQueue, queues.objects)
            if not q.stopped
        }
        unadmitted = (obj for obj in workloads.objects if not map_at(obj, "status", "admission"))
        pending = [each for each in map(Workload, unadmitted) if each.state == State.QUEUED]
        lines: dict[str, list[Workload]] = {}
        for each in in_queue_order(pending, cluster.assumed_config.requeues_by_eviction_time):
            if name := feeds.get((namespace_of(each.obj), each.queue)):
                lines.setdefault(name, []).append(each)
        return lines, whole

    def _is_shared(self, own: Iterable[Obj], every: Iterable[Obj]) -> bool:
        used = {LocalQueue(obj).cluster_queue for obj in own}
        others = (LocalQueue(obj) for obj in every if namespace_of(obj) != self._cluster.scope)
        return any(queue.cluster_queue in used for queue in others)

    @cached_property
    def _reported(self) -> dict[_Key, int]:
        api = self._cluster.source.api
        if not api or not 0 < len(self._local_queues) <= _MOST_VISIBILITY_CALLS:
            return {}
        try:
            if not api.version(resources.QUEUE_VISIBILITY):
                return {}
        except (ApiError, Unreachable):
            return {}
        with ThreadPoolExecutor(_MOST_VISIBILITY_CALLS) as threads:
            answers = threads.map(lambda queue: _pending_in(api, *queue), self._local_queues)
        return {
            namespaced_name(each): int_at(each, "positionInClusterQueue") + 1
            for items in answers
            for each in items
        }


def _pending_in(api: Api, namespace: str, local_queue: str) -> list[Obj]:
    path = api.path(resources.QUEUE_VISIBILITY, namespace, local_queue) + "/pendingworkloads"
    try:
        return list_at(api.client.get(path, {"limit": _VISIBILITY_LIMIT}), "items")
    except (ApiError, Unreachable):
        return []
