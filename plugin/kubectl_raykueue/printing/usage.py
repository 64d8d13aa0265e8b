"""Usage as a table, as data, as CSV and as a page."""

from collections.abc import Callable, Iterable, Iterator
from math import isclose
from typing import TYPE_CHECKING, NamedTuple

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
from raykueue.text import counted, listed, timestamp
from raykueue.views.bounds import Figure
from raykueue.views.usage_report import UNKNOWN, Job, Key, Report, Usage

if TYPE_CHECKING:
    from kubectl_raykueue.printing.page import Page

_SOURCES = {
    "cluster": "the cluster",
    "snapshot": "a snapshot",
    "log": "the monitor's log",
    "prometheus": "Prometheus",
    "history": "the monitor's history",
}
_LEGEND = (
    "BORROWED, IDLE and LOST to preemption are parts of the GPU-hours. OWN QUOTA is how much of "
    "its own GPUs' time was used. COMPUTED is the share of the GPU-hours in which the GPUs "
    "computed. A dash is a figure that is not known."
)
_MARKS = "A figure with >= is the least that it can be, with <= the most, and with ~ an estimate."
# More notes of one kind than this would bury the rest.
_MOST_NOTES = 20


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


def print_usage(report: Report, output: str | None, *, with_headers: bool) -> None:
    covers, notes = covers_in_words(report), notes_on(report)
    if is_data(output):
        print_data(usage_data(report), output, with_headers=with_headers)
    elif output == "csv":
        header, *rows = usage_sheet(report)
        print_csv([header, *rows] if with_headers else rows)
        notify([covers, *notes])
    elif output == "html":
        usage_page(report).print()
    else:
        table = Table(headers_of(report), with_headers=with_headers)
        table.print(cells_of(report, row) for row in report.rows)
        if not with_headers:
            notify([covers, *notes])
            return
        say()
        say_wrapped("", f"{covers} {legend_of(report)}")
        for note in notes:
            say_wrapped("* ", note)


def covers_in_words(report: Report) -> str:
    start, end = timestamp(report.period.start), timestamp(report.period.end)
    where = f"in namespace {report.namespace}" if report.namespace else "in all namespaces"
    return f"This covers {start} to {end} {where}, from {_SOURCES[report.source]}."


def notes_on(report: Report) -> list[str]:
    return [*_gaps(report), *_ranges(report), *report.notes]


def usage_data(report: Report) -> Obj:
    gaps = [{"from": timestamp(gap.start), "to": timestamp(gap.end)} for gap in report.gaps]
    return {
        "items": [_item(report, row, {}) for row in report.rows],
        "covers": _covered(report) | {"namespace": report.namespace, "gaps": gaps},
        "notes": notes_on(report),
    }


def usage_sheet(report: Report) -> list[Iterable[object]]:
    """Return the header and the rows of the CSV."""
    # A sheet is passed on without what was printed beside it, so each row tells of the gaps.
    covered, unseen = _covered(report), {"gapSeconds": round(_seconds_unseen(report))}
    header = (_item(report, _blank_row(report), covered) | unseen).keys()
    return [header, *((_item(report, row, covered) | unseen).values() for row in report.rows)]


def name_columns(report: Report) -> int:
    return len(_names(report, _blank_row(report)))


def _covered(report: Report) -> Obj:
    start, end = timestamp(report.period.start), timestamp(report.period.end)
    return {"from": start, "to": end, "source": report.source}


def _blank_row(report: Report) -> Usage:
    return Usage(("",) * len(report.by), Job("", "", "", "") if Key.JOB in report.by else None)


def _names(report: Report, row: Usage) -> dict[str, str]:
    """Return what each of the row's first columns holds. A job takes several."""
    names: dict[str, str] = {}
    for key, name in zip(report.by, row.names, strict=True):
        if key == Key.JOB and (job := row.job):
            names |= {"namespace": job.namespace, "kind": job.kind, "job": name, "uid": job.uid}
        else:
            names[key.value] = name
    return {column: name or UNKNOWN for column, name in names.items()}


def _title(report: Report, row: Usage) -> str:
    """Return a name that no other row has."""
    names = list(row.names)
    if job := row.job:
        names[report.by.index(Key.JOB)] = f"{job.namespace}/{job.name} ({job.uid})"
    return ", ".join(names)


def _figures(row: Usage) -> dict[_Column, Figure | None]:
    return {column: getattr(row, column.field) for column in _COLUMNS}


def legend_of(report: Report) -> str:
    figures = (figure for row in report.rows for figure in (*_figures(row).values(), row.computed))
    return f"{_LEGEND} {_MARKS}" if any(figure and figure.bound for figure in figures) else _LEGEND


def _seconds_unseen(report: Report) -> float:
    return sum((gap.end - gap.start).total_seconds() for gap in report.gaps)


def _gaps(report: Report) -> Iterator[str]:
    if not report.gaps:
        return
    times = (f"{timestamp(gap.start)} to {timestamp(gap.end)}" for gap in report.gaps)
    yield (
        f"The source has no record of {length_of(_seconds_unseen(report))}, in "
        f"{counted(len(report.gaps), 'gap')}: {listed(times, _MOST_NOTES)}. Work that came and "
        "went within a gap is not counted."
    )


def _ranges(report: Report) -> Iterator[str]:
    ranges = [
        f"{_title(report, row)} used between {hours(least)} and {hours(most)} GPU-hours."
        for row in report.rows
        if (least := row.gpu_hours.least) is not None and (most := row.gpu_hours.most) is not None
    ]
    yield from ranges[:_MOST_NOTES]
    if len(ranges) > _MOST_NOTES:
        yield "JSON and CSV have the range of every marked row."


def _item(report: Report, row: Usage, covered: Obj) -> Obj:
    figures, least, most = _figures(row).items(), row.gpu_hours.least, row.gpu_hours.most
    names = _names(report, row)
    return {
        "name": _title(report, row),
        **(names if len(names) > 1 else {}),
        "jobs": row.jobs and round(row.jobs.value),
        **{column.key: figure and round(figure.value, 6) for column, figure in figures},
        **covered,
        **{f"{column.key}Bound": figure and figure.bound for column, figure in figures},
        "leastGpuHours": least and round(least, 6),
        "mostGpuHours": most and round(most, 6),
        "jobsBound": row.jobs and row.jobs.bound,
        "computed": row.computed and round(row.computed.value, 6),
        "computedBound": row.computed and row.computed.bound,
        "measuredGpuHours": row.measured_hours and round(row.measured_hours, 6),
    }


def headers_of(report: Report) -> list[str]:
    names = (column.upper() for column in _names(report, _blank_row(report)))
    return [*names, "JOBS", *(column.header for column in _COLUMNS), "COMPUTED"]


def cells_of(report: Report, row: Usage) -> list[str]:
    figures = (_cell(figure, column.write) for column, figure in _figures(row).items())
    computed = _cell(row.computed, "{:.0%}".format)
    if row.measured_hours and not isclose(row.measured_hours, row.gpu_hours.value, rel_tol=1e-6):
        computed += f" of {hours(row.measured_hours)} measured"
    return [*_names(report, row).values(), _cell(row.jobs, "{:.0f}".format), *figures, computed]


def _cell(figure: Figure | None, write: Callable[[float], str]) -> str:
    return marked(write(figure.value), figure.bound) if figure else "-"


def usage_page(report: Report) -> "Page":
    from kubectl_raykueue.printing.page import Page

    sentences = [covers_in_words(report), *notes_on(report)]
    page = Page(f"Usage by {' and '.join(report.by)}", sentences)
    named = name_columns(report) - 1
    cells = (cells_of(report, row) for row in report.rows)
    page.add_table(headers_of(report), cells, legend_of(report), named)
    rows = {_title(report, row): row for row in report.rows}
    has_gpus = any(row.gpu_hours.value for row in report.rows)
    form = "%b %d" if report.period.seconds > 4 * 86400 else "%b %d %H:%M"
    page.add_curves(
        f"{'GPUs' if has_gpus else 'CPUs'} in use",
        {
            name: {"in use": row.gpu_curve if has_gpus else row.cpu_curve}
            for name, row in rows.items()
        },
        {name: row.own_quota for name, row in rows.items()},
        lambda index: f"{report.period.at(index):{form}}",
    )
    waits = {
        name: (row.mean_wait.value, row.p95_wait.value)
        for name, row in rows.items()
        if row.mean_wait and row.p95_wait
    }
    page.add_waits(waits)
    return page
