"""What `status` and `queued` share: filters, order, and watching."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import click

from kubectl_raykueue.commands.options import ListOptions
from kubectl_raykueue.commands.sorting import sort_key
from kubectl_raykueue.printing.terminal import no_resources, notify
from kubectl_raykueue.printing.work import RowPrinter, row_item
from kubectl_raykueue.sources.source import Source
from raykueue.analysis.diagnosis import Diagnoser, Diagnosis
from raykueue.kueue.workloads import State
from raykueue.objects import Obj, labels_of, uid_of
from raykueue.selectors import selects
from raykueue.state import needs
from raykueue.state.work import Work, absent_products, work_in

RowMaker = Callable[[Diagnoser, list[Work], str | None], list[Diagnosis]]
_Printed = dict[str, tuple[Diagnosis, Obj]]


@dataclass(frozen=True, kw_only=True)
class WorkOptions(ListOptions):
    queue: str | None
    state: Sequence[str]
    sort_by: str | None
    watch: bool

    def source(self) -> Source:
        if not self.watch:
            return super().source()
        if self.snapshot:
            raise click.UsageError("--watch needs a cluster, and cannot be used with --snapshot")
        from kubectl_raykueue.sources.watched import WatchedSource

        gc.enable()
        return WatchedSource(self.connection)


def list_work(
    options: WorkOptions, columns: tuple[Sequence[str], Sequence[str]], make_rows: RowMaker
) -> int:
    selector, states = options.label_selector(), _states(options.state)
    order = sort_key(options.sort_by) if options.sort_by else None

    def is_wanted(row: Diagnosis) -> bool:
        return (
            selects(selector, labels_of(row.work.obj))
            and (not states or row.work.state in states)
            and (not options.queue or options.queue in (row.work.queue, row.cluster_queue))
        )

    source = options.source()
    scope = options.scope(source)
    shown = ["EVENT"] * options.watch + ["NAMESPACE"] * (not scope) + list(columns[0])
    shown += columns[1] if options.output == "wide" else []
    printer = RowPrinter(shown, options.output, not options.no_headers)
    printed: _Printed = {}
    told: list[str] = []
    while True:
        state = source.state(partial(needs.diagnosis, scope=scope))
        diagnoser = Diagnoser(state)
        rows = list(filter(is_wanted, make_rows(diagnoser, work_in(state, scope), scope)))
        rows = sorted(rows, key=order) if order else rows
        notices = [*state.notices(), *absent_products(state), *diagnoser.notices, *source.notices]
        if not options.watch:
            printer.print(rows, state.taken_at)
            notify(notices)
            if not rows:
                no_resources(scope)
            return 0
        current = {uid_of(row.work.obj): (row, row_item(row)) for row in rows}
        if changes := list(_changes(printed, current)):
            printer.print(
                [row for row, _ in changes], state.taken_at, [event for _, event in changes]
            )
        notify(notice for notice in notices if notice not in told)
        printed, told = current, notices
        source.wait_for_change()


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
