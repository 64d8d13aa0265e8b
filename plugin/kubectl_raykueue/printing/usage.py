"""This module gives usage as a table, as data, as CSV and as a page."""

from kubectl_raykueue.printing.figures import hours, length_of, percent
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
from raykueue.views.usage import Report, Usage

_SOURCES = {
    "cluster": "the cluster",
    "snapshot": "a snapshot",
    "log": "the monitor's log",
    "prometheus": "Prometheus",
}
_HEADERS = (
    "JOBS",
    "GPU-HOURS",
    "CPU-HOURS",
    "BORROWED",
    "IDLE",
    "LOST",
    "OWN QUOTA",
    "MEAN WAIT",
    "P95 WAIT",
)
_LEGEND = (
    "BORROWED, IDLE and LOST to preemption are parts of the GPU-hours. OWN QUOTA is how much of "
    "its own GPUs' time was used. A dash is a figure that is not known."
)


def print_usage(
    report: Report, scope: str | None, output: str | None, *, with_headers: bool
) -> None:
    start, end = map(timestamp, report.period)
    where = f"in namespace {scope}" if scope else "in all namespaces"
    covers = f"This covers {start} to {end} {where}, from {_SOURCES[report.source]}."
    headers = [report.by.upper(), *_HEADERS]
    if is_data(output):
        data = {
            "items": list(map(_item, report.rows)),
            "covers": {"from": start, "to": end, "source": report.source, "namespace": scope},
            "notes": report.notes,
        }
        print_data(data, output, with_headers=with_headers)
    elif output == "csv":
        rows = ([*_item(row).values(), start, end, report.source] for row in report.rows)
        print_csv([[*_item(Usage("")), "from", "to", "source"]] * with_headers + list(rows))
        notify([covers, *report.notes])
    elif output == "html":
        _print_page(report, headers, covers)
    else:
        Table(headers, with_headers=with_headers).print(map(_cells, report.rows))
        if not with_headers:
            notify([covers, *report.notes])
            return
        say()
        say_wrapped("", f"{covers} {_LEGEND}")
        for note in report.notes:
            say_wrapped("* ", note)


def _item(row: Usage) -> Obj:
    figures = {
        "jobs": row.jobs,
        "gpuHours": row.gpu_hours,
        "cpuHours": row.cpu_hours,
        "borrowedGpuHours": row.borrowed,
        "idleGpuHours": row.idle,
        "lostGpuHours": row.lost,
        "ownQuotaUsed": row.own_quota_used,
        "meanWait": row.mean_wait,
        "p95Wait": row.p95_wait,
    }
    return {"name": row.name} | {key: value and round(value, 6) for key, value in figures.items()}


def _cells(row: Usage) -> list[str]:
    return [
        row.name,
        "-" if row.jobs is None else str(row.jobs),
        *map(hours, (row.gpu_hours, row.cpu_hours, row.borrowed, row.idle, row.lost)),
        percent(row.own_quota_used),
        length_of(row.mean_wait),
        length_of(row.p95_wait),
    ]


def _print_page(report: Report, headers: list[str], covers: str) -> None:
    from kubectl_raykueue.printing.page import Page

    page = Page(f"Usage by {report.by}", [covers, *report.notes])
    page.add_table(headers, map(_cells, report.rows), _LEGEND)
    has_gpus = any(row.gpu_hours for row in report.rows)
    form = "%b %d" if report.period.seconds > 4 * 86400 else "%b %d %H:%M"
    page.add_curves(
        f"{'GPUs' if has_gpus else 'CPUs'} in use",
        {row.name: {"in use": row.gpu_curve if has_gpus else row.cpu_curve} for row in report.rows},
        {row.name: row.own_quota for row in report.rows},
        lambda index: f"{report.period.at(index):{form}}",
    )
    page.add_waits("Waits", {row.name: (row.mean_wait, row.p95_wait) for row in report.rows})
    page.print()
