"""This module gives usage as a table, as data, as CSV and as a page."""

from collections.abc import Callable, Iterator

from kubectl_raykueue.printing.figures import hours, length_of, marked, percent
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
_MARKS = "A figure with >= is the least that it can be, with <= the most, and with ~ an estimate."
# The name in JSON and CSV of each field that can have a bound, and how a table writes it.
_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "gpu_hours": ("gpuHours", hours),
    "cpu_hours": ("cpuHours", hours),
    "borrowed": ("borrowedGpuHours", hours),
    "idle": ("idleGpuHours", hours),
    "lost": ("lostGpuHours", hours),
    "own_quota_used": ("ownQuotaUsed", percent),
    "mean_wait": ("meanWait", length_of),
    "p95_wait": ("p95Wait", length_of),
}


def print_usage(
    report: Report, scope: str | None, output: str | None, *, with_headers: bool
) -> None:
    start, end = map(timestamp, report.period)
    where = f"in namespace {scope}" if scope else "in all namespaces"
    covers = f"This covers {start} to {end} {where}, from {_SOURCES[report.source]}."
    report = report._replace(notes=[*_ranges(report), *report.notes])
    headers = [report.by.upper(), *_HEADERS]
    if is_data(output):
        data = {
            "items": [_item(row) | _bounds(row) for row in report.rows],
            "covers": {"from": start, "to": end, "source": report.source, "namespace": scope},
            "notes": report.notes,
        }
        print_data(data, output, with_headers=with_headers)
    elif output == "csv":
        covered = {"from": start, "to": end, "source": report.source}
        blank, *rows = (_item(row) | covered | _bounds(row) for row in (Usage(""), *report.rows))
        print_csv([list(blank)] * with_headers + [list(row.values()) for row in rows])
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


def _legend(report: Report) -> str:
    return f"{_LEGEND} {_MARKS}" if any(row.bounds for row in report.rows) else _LEGEND


def _ranges(report: Report) -> Iterator[str]:
    for row in report.rows:
        if row.most_gpu_hours is not None:
            least, most = hours(row.least_gpu_hours), hours(row.most_gpu_hours)
            yield f"{row.name} used between {least} and {most} GPU-hours."


def _rounded(value: float | None) -> float | None:
    return value and round(value, 6)


def _item(row: Usage) -> Obj:
    figures = {key: _rounded(getattr(row, field)) for field, (key, _) in _FIGURES.items()}
    return {"name": row.name, "jobs": row.jobs, **figures}


def _bounds(row: Usage) -> Obj:
    return {f"{key}Bound": row.bounds.get(field) for field, (key, _) in _FIGURES.items()} | {
        "leastGpuHours": _rounded(row.least_gpu_hours),
        "mostGpuHours": _rounded(row.most_gpu_hours),
    }


def _cells(row: Usage) -> list[str]:
    figures = (
        marked(write(getattr(row, field)), row.bounds.get(field))
        for field, (_, write) in _FIGURES.items()
    )
    return [row.name, "-" if row.jobs is None else str(row.jobs), *figures]


def _print_page(report: Report, headers: list[str], covers: str) -> None:
    from kubectl_raykueue.printing.page import Page

    page = Page(f"Usage by {report.by}", [covers, *report.notes])
    page.add_table(headers, map(_cells, report.rows), _legend(report))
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
