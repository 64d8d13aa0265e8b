"""`queues`: where can I submit, which is the default, and what is free?"""

from types import SimpleNamespace

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.queues import queue_problem, queues_in
from kubectl_raykueue.printing.queues import QueueRow, print_queues
from kubectl_raykueue.printing.terminal import no_resources, notify
from kubectl_raykueue.session import label_selector, open_cluster
from raykueue import resources
from raykueue.kueue.local_queues import LocalQueue
from raykueue.objects import condition, labels_of
from raykueue.selectors import selects
from raykueue.text import listed


def run(options: SimpleNamespace) -> int:
    selector = label_selector(options)
    cluster = open_cluster(options)
    cluster.prefetch_queues()
    listing = cluster.require(resources.LOCAL_QUEUES)
    if not listing.served:
        cluster.notify("Kueue is not installed: the cluster serves no LocalQueues")
    queues = [LocalQueue(obj) for obj in listing.objects if selects(selector, labels_of(obj))]
    defaults = {
        name: _default_in(cluster, name) for name in sorted({each.namespace for each in queues})
    }
    rows = [
        _row(cluster, queue, is_default=queue.name == defaults[queue.namespace])
        for queue in sorted(queues, key=lambda each: (each.namespace, each.name))
    ]
    print_queues(
        rows, options.output, with_namespace=not cluster.scope, with_headers=not options.no_headers
    )
    notify(cluster.notices)
    if not rows:
        no_resources(cluster.scope)
    return 0


def _default_in(cluster: Cluster, namespace: str) -> str | None:
    queues = queues_in(cluster, namespace)
    if len(queues.marked_default) > 1:
        cluster.notify(
            f"namespace {namespace} has several defaults, so none counts: "
            f"{listed(queues.marked_default)}"
        )
    return queues.default


def _row(cluster: Cluster, queue: LocalQueue, is_default: bool) -> QueueRow:
    problem = queue_problem(cluster, queue.namespace, queue.name)
    holder = cluster.cluster_queue(queue.namespace, queue.name)
    available = None
    if holder and cluster.sees_tree_of(holder):
        node = cluster.forest.queues[holder.name]
        available = {pair: 0 if problem else node.available(pair) for pair in holder.quotas}
    is_known = problem or holder or condition(queue.obj, "Active")
    return QueueRow(queue, is_default, not problem if is_known else None, problem, available)
