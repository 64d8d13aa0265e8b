"""What `status` and `queued` share: filters, order, and watching."""

import gc
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace

import click

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.rows import Row
from kubectl_raykueue.printing.terminal import no_resources, notify
from kubectl_raykueue.printing.work import RowPrinter, row_item
from kubectl_raykueue.session import label_selector, open_cluster
from kubectl_raykueue.sorting import sort_key
from kubectl_raykueue.work import Work, load_work
from raykueue.kube.api import Api
from raykueue.kueue.workloads import State
from raykueue.objects import Obj, labels_of, uid_of
from raykueue.selectors import selects

RowMaker = Callable[[Cluster, list[Work]], list[Row]]


def list_work(
    options: SimpleNamespace, columns: tuple[Sequence[str], Sequence[str]], make_rows: RowMaker
) -> int:
    selector, states = label_selector(options), _states(options.state)
    order = sort_key(options.sort_by) if options.sort_by else None
    if options.watch and options.snapshot:
        raise click.UsageError("--watch needs a cluster, and cannot be used with --snapshot")

    def is_wanted(row: Row) -> bool:
        work = row.work
        return (
            selects(selector, labels_of(work.obj))
            and (not states or work.state in states)
            and (not options.queue or options.queue in (work.queue, row.cluster_queue))
        )

    def rows_of(cluster: Cluster) -> list[Row]:
        rows = list(filter(is_wanted, make_rows(cluster, load_work(cluster))))
        return sorted(rows, key=order) if order else rows

    cluster = open_cluster(options)
    shown = [
        *(["EVENT"] if options.watch else []),
        *([] if cluster.scope else ["NAMESPACE"]),
        *columns[0],
        *(columns[1] if options.output == "wide" else []),
    ]
    printer = RowPrinter(shown, options.output, not options.no_headers)
    if options.watch:
        _watch(cluster, rows_of, printer)
    rows = rows_of(cluster)
    printer.print(rows, cluster.now)
    notify(cluster.notices)
    if not rows:
        no_resources(cluster.scope)
    return 0


def _states(flags: Sequence[str]) -> set[State]:
    names = [name.capitalize() for flag in flags for name in flag.split(",")]
    for name in names:
        if name not in list(State):
            raise click.UsageError(f'--state: "{name}" is none of {", ".join(State)}')
    return set(map(State, names))


def _watch(start: Cluster, rows_of: Callable[[Cluster], list[Row]], printer: RowPrinter) -> None:
    from kubectl_raykueue.reading.watched import WatchedSource

    assert start.source.api
    gc.enable()
    source = WatchedSource(Api(start.source.api.client, rediscovers=True))
    printed: dict[str, tuple[Row, Obj]] = {}
    told: set[str] = set()
    while True:
        cluster = start.over(source)
        current = {uid_of(row.work.obj): (row, row_item(row)) for row in rows_of(cluster)}
        if changes := list(_changes(printed, current)):
            printer.print([row for row, _ in changes], cluster.now, [event for _, event in changes])
        outage = [f"{source.outage}; trying again"] if source.outage else []
        notices = [*cluster.notices, *outage]
        notify(notice for notice in notices if notice not in told)
        printed, told = current, set(notices)
        source.wait_for_change()


def _changes(
    before: dict[str, tuple[Row, Obj]], after: dict[str, tuple[Row, Obj]]
) -> Iterator[tuple[Row, str]]:
    yield from ((row, "REMOVED") for uid, (row, _) in before.items() if uid not in after)
    for uid, (row, item) in after.items():
        if uid not in before:
            yield row, "ADDED"
        elif before[uid][1] != item:
            yield row, "MODIFIED"
