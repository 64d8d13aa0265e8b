"""What `status` and `queued` share: filters, order, and watching."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import click

from kubectl_raykueue.commands.options import ListOptions
from kubectl_raykueue.commands.references import Reference, matching, pod_reads
from kubectl_raykueue.commands.sorting import sort_key
from kubectl_raykueue.printing.terminal import no_resources, notify
from kubectl_raykueue.printing.work import RowPrinter, row_item
from raykueue import resources
from raykueue.analysis import reading
from raykueue.analysis.diagnosis import Diagnoser, Diagnosis
from raykueue.kueue.workloads import State
from raykueue.objects import Obj, labels_of, uid_of
from raykueue.selectors import selects
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.work import Work, absent_products, work_in

RowMaker = Callable[[Diagnoser, list[Work], str | None], list[Diagnosis]]
_Printed = dict[str, tuple[Diagnosis, Obj]]


@dataclass(frozen=True, kw_only=True)
class WorkOptions(ListOptions):
    queue: str | None
    state: Sequence[str]
    sort_by: str | None
    watch: bool
    stuck_after: timedelta


def list_work(
    options: WorkOptions,
    columns: tuple[Sequence[str], Sequence[str]],
    make_rows: RowMaker,
    references: Sequence[Reference] = (),
    only_waiting: bool = False,
) -> int:
    selector, states = options.label_selector(), _states(options.state)
    order = sort_key(options.sort_by) if options.sort_by else None
    if options.watch and options.output == "csv":
        raise click.UsageError("a trace is of one moment, so --watch cannot be used with -o csv")
    if options.watch and options.snapshot:
        raise click.UsageError("--watch needs a cluster, and cannot be used with --snapshot")
    source = options.watched_source() if options.watch else options.source()
    scope = options.scope(source)
    has_starts = options.output in ("json", "yaml") or (only_waiting and options.output != "name")

    def is_wanted(work: Work) -> bool:
        is_in_state = (not states or work.state in states) and (work.waiting or not only_waiting)
        return bool(is_in_state) and selects(selector, labels_of(work.obj))

    def needs(state: ClusterState) -> Iterator[Read]:
        yield from pod_reads(state, scope, references)
        yield from reading.work_ahead(state, scope) if has_starts else ()
        yield from reading.diagnosis(
            state, scope, lambda every: list(filter(is_wanted, matching(state, references, every)))
        )

    shown = ["NAMESPACE"] * (not scope) + list(columns[0])
    shown += columns[1] if options.output == "wide" else []
    printer = RowPrinter(shown, options.output, not options.no_headers, options.watch)
    printed: _Printed = {}
    told: list[str] = []
    for state in source.states(needs):
        diagnoser = Diagnoser(state, options.stuck_after)
        rows = [
            row
            for row in make_rows(diagnoser, work_in(state, scope), scope)
            if is_wanted(row.work)
            and (not options.queue or options.queue in (row.work.queue, row.cluster_queue))
        ]
        rows = diagnoser.with_starts(rows) if has_starts else rows
        rows = sorted(rows, key=order) if order else rows
        if options.output == "csv":
            from kubectl_raykueue.commands.traces import write_trace

            state.require(resources.WORKLOADS, scope)
            is_whole = not (references or selector["matchExpressions"] or states or options.queue)
            # Work of other kinds is part of the load, though it has no row.
            every = [it for it in state.workloads if scope in (None, it.namespace)]
            write_trace(
                state, every if is_whole else [it for row in rows for it in row.work.workloads]
            )
        elif options.watch:
            # An estimate moves with the clock, and that is no news.
            current = {
                uid_of(it.work.obj): (it, row_item(it._replace(expected_start=None))) for it in rows
            }
            printer.print_changes(list(_changes(printed, current)), state.taken_at)
            printed = current
        else:
            printer.print(rows, state.taken_at)
        notices = [*state.notices(), *absent_products(state), *diagnoser.notices, *source.notices]
        notify(notice for notice in notices if notice not in told)
        told = notices
        if not (rows or options.watch):
            no_resources(scope)
    return 0


def _states(flags: Sequence[str]) -> set[State]:
    names = [name.capitalize() for flag in flags for name in flag.split(",")]
    for name in names:
        if name not in list(State):
            raise click.UsageError(f'--state: "{name}" is none of {", ".join(State)}')
    return set(map(State, names))


def _changes(before: _Printed, after: _Printed) -> Iterator[tuple[Diagnosis, str]]:
    yield from ((row, "REMOVED") for uid, (row, _) in before.items() if uid not in after)
    for uid, (row, item) in after.items():
        if uid not in before:
            yield row, "ADDED"
        elif before[uid][1] != item:
            yield row, "MODIFIED"
