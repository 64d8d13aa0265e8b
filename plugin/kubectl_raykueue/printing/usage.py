"""Usage as a table, as data, as CSV and as a page."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubectl_raykueue.printing.figures import hours, length_of, marked
from kubectl_raykueue.printing.terminal import (
    Table,
    is_data,
    notify,
    print_csv,
    print_data,
    say,
    say_wrapped,
)
from raykueue.k8s.objects import Obj
from raykueue.text import timestamp
from raykueue.views.bounds import Figure
from raykueue.views.usage import Report, Usage

_SOURCES = {
    "cluster": "the cluster",
    "snapshot": "a snapshot",
    "log": "the monitor's log",
    "prometheus": "Prometheus",
}
_LEGEND = (
    "BORROWED, IDLE and LOST to preemption are parts of the GPU-hours. OWN QUOTA is how much of "
    "its own GPUs' time was used. A dash is a figure that is not known."
)
_MARKS = "A figure with >= is the least that it can be, with <= the most, and with ~ an estimate."


class _Column(NamedTuple):
    field: str
    key: str
    header: str
    write: Callable[[float], str]


_COLUMNS = (
    _Column("gpu_hours", "gpuHours", "GPU-HOURS", hours),
    _Column("cpu_hours", "cpuHours", "CPU-HOURS", hours),
    _Column("borrowed", "borrowedGpuHours", "BORROWED", hours),
    _Column("idle", "idleGpuHours", "IDLE", hours),
    _Column("lost", "lostGpuHours", "LOST", hours),
    _Column("own_quota_used", "ownQuotaUsed", "OWN QUOTA", "{:.0%}".format),
    _Column("mean_wait", "meanWait", "MEAN WAIT", length_of),
    _Column("p95_wait", "p95Wait", "P95 WAIT", length_of),
)


def print_usage(
    report: Report, scope: str | None, output: str | None, *, with_headers: bool
) -> None:
    start, end = map(timestamp, report.period)
    where = f"in namespace {scope}" if scope else "in all namespaces"
    covers = f"This covers {start} to {end} {where}, from {_SOURCES[report.source]}."
    report = report._replace(notes=[*_ranges(report), *report.notes])
    headers = [report.by.upper(), "JOBS", *(column.header for column in _COLUMNS)]
    if is_data(output):
        data = {
            "items": [_item(row, {}) for row in report.rows],
            "covers": {"from": start, "to": end, "source": report.source, "namespace": scope},
            "notes": report.notes,
        }
        print_data(data, output, with_headers=with_headers)
    elif output == "csv":
        covered = {"from": start, "to": end, "source": report.source}
        if with_headers:
            print_csv([_item(Usage(""), covered).keys()])
        print_csv(_item(row, covered).values() for row in report.rows)
        notify([covers, *report.notes])
    elif output == "html":
        _print_page(report, headers, covers)
    else:
        Table(headers, with_headers=with_headers).print(map(_cells, report.rows))
        if not with_headers:
            notify([covers, *report.notes])
            return
        say()
        say_wrapped("", f"{covers} {_legend(report)}")
        for note in report.notes:
            say_wrapped("* ", note)


def _figures(row: Usage) -> dict[_Column, Figure | None]:
    return {column: getattr(row, column.field) for column in _COLUMNS}


def _legend(report: Report) -> str:
    figures = (figure for row in report.rows for figure in _figures(row).values() if figure)
    return f"{_LEGEND} {_MARKS}" if any(figure.bound for figure in figures) else _LEGEND


def _ranges(report: Report) -> Iterator[str]:
    for row in report.rows:
        least, most = row.gpu_hours.least, row.gpu_hours.most
        if least is not None and most is not None:
            yield f"{row.name} used between {hours(least)} and {hours(most)} GPU-hours."


def _item(row: Usage, covered: Obj) -> Obj:
    figures, least, most = _figures(row).items(), row.gpu_hours.least, row.gpu_hours.most
    return {
        "name": row.name,
        "jobs": row.jobs,
        **{column.key: figure and round(figure.value, 6) for column, figure in figures},
        **covered,
        **{f"{column.key}Bound": figure and figure.bound for column, figure in figures},
        "leastGpuHours": least and round(least, 6),
        "mostGpuHours": most and round(most, 6),
    }


def _cells(row: Usage) -> list[str]:
    figures = (
        marked(column.write(figure.value), figure.bound) if figure else "-"
        for column, figure in _figures(row).items()
    )
    return [row.name, "-" if row.jobs is None else str(row.jobs), *figures]


def _print_page(report: Report, headers: list[str], covers: str) -> None:
    from kubectl_raykueue.printing.page import Page

    page = Page(f"Usage by {report.by}", [covers, *report.notes])
    page.add_table(headers, map(_cells, report.rows), _legend(report))
    has_gpus = any(row.gpu_hours.value for row in report.rows)
    form = "%b %d" if report.period.seconds > 4 * 86400 else "%b %d %H:%M"
    page.add_curves(
        f"{'GPUs' if has_gpus else 'CPUs'} in use",
        {row.name: {"in use": row.gpu_curve if has_gpus else row.cpu_curve} for row in report.rows},
        {row.name: row.own_quota for row in report.rows},
        lambda index: f"{report.period.at(index):{form}}",
    )
    waits = {
        row.name: (row.mean_wait.value, row.p95_wait.value)
        for row in report.rows
        if row.mean_wait and row.p95_wait
    }
    page.add_waits(waits)
    page.print()
