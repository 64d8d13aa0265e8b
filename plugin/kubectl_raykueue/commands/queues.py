"""`queues`: where a user can submit, which queue is the default, and what is free."""

from functools import partial

from kubectl_raykueue.cli.options import ListOptions
from kubectl_raykueue.printing.queues import print_queues, queue_item
from kubectl_raykueue.printing.terminal import is_data, no_resources, notify, say
from raykueue.k8s import resources
from raykueue.k8s.selectors import selects
from raykueue.reads import needs
from raykueue.state.sight import absent_products, unseen_by
from raykueue.text import listed
from raykueue.views.queues import queue_reports

Options = ListOptions


def run(options: Options) -> int:
    selector = options.label_selector()
    source = options.source()
    scope = options.scope(source)
    state = source.state(
        partial(needs.usage, scope=scope), partial(needs.reach_of_policies, scope=scope)
    )
    state.require(resources.LOCAL_QUEUES, scope)
    queues = [
        queue
        for (namespace, _), queue in sorted(state.local_queues.items())
        if scope in (None, namespace) and selects(selector, queue.labels)
    ]
    reports = list(queue_reports(state, queues))
    if is_data(options.output):
        options.print_data({"items": [queue_item(report, state.taken_at) for report in reports]})
    elif options.output == "name":
        for queue in queues:
            say(f"localqueue.{resources.KUEUE_GROUP}/{queue.name}")
    else:
        print_queues(
            reports,
            state.taken_at,
            wide=options.output == "wide",
            with_namespace=not scope,
            with_headers=not options.no_headers,
        )
    notify([*unseen_by(state), *absent_products(state)])
    for namespace in sorted({local_queue.namespace for local_queue in queues}):
        if len(marked := state.queues_in(namespace).marked_default) > 1:
            several = f"namespace {namespace} has several default queues"
            notify([f"{several}, so none counts: {listed(marked)}"])
    if not queues:
        no_resources(scope)
    return 0
