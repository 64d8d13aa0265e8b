"""The output of Slurm's `sacct --parsable2`, as the cells of a trace."""

import math
import re
from collections.abc import Callable, Mapping

from kubectl_raykueue.formats.documents import BrokenFile
from kubectl_raykueue.formats.trace_columns import (
    AMOUNTS,
    Column,
    cells_in,
    columns_named,
    is_unrun,
)
from kubectl_raykueue.formats.trace_rows import Cells, Rows
from kubectl_raykueue.formats.trace_table import Table
from raykueue.text import counted

_IDS = {"jobid", "jobidraw"}
_NEVER = ("", "None", "Unknown")
_TRES = ("alloctres", "reqtres")
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_FORMAT = "--format=JobID,Account,Partition,Submit,Start,Elapsed,NNodes,AllocTRES"
_ROW = re.compile(r"(?m)^.*\|[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}\|")
_ALIGNED_HEADER = re.compile(r"(?m)^.*\bJobID(Raw)?\b.*\r?\n-+( -+)+\s*$")


def is_sacct(table: Table, named: Mapping[str, Column]) -> bool:
    header = set(table.header)
    if not header & _IDS or header & {"name", "duration"}:
        return False
    # Other systems have a JobID too, and their user names the columns.
    has_own_fields = "submit" in header and header & {"elapsed", "elapsedraw", *_TRES, *_CPUS}
    return "submit" not in named or table.separator == "|" or bool(has_own_fields)


def refuse_other_forms(file: str, top: str, table: Table) -> None:
    """Name the flag at fault, where sacct wrote something that has no header to go by."""
    if _ALIGNED_HEADER.search(top):
        problem = "it is sacct's table, which cuts long values short; run sacct with --parsable2"
        raise BrokenFile(file, None, problem)
    if not table.has_known_column and _ROW.match(top.lstrip()):
        problem = f"it has no header; if it is from sacct, leave out --noheader and give {_FORMAT}"
        raise BrokenFile(file, 1, problem)


def read(
    table: Table, named: Mapping[str, Column], per: str | None, notify: Callable[[str], None]
) -> Rows:
    """Return its jobs. The columns that the user has `named` take the place of sacct's own."""
    columns = columns_named(table, named)
    _require_fields(table, columns)
    has_tres, names_amounts = set(_TRES) & set(table.header), columns.keys() & AMOUNTS
    cells: dict[int, Cells | None] = {}
    without_tres = 0
    for number, row in table.rows():
        # A step, such as 7.batch, runs within its job's allocation.
        if "." in _first(row, "jobid", "jobidraw"):
            continue
        if is_unrun(row, named) or not _has_run(row, named):
            cells[number] = None
        elif has_tres and not names_amounts and not _first(row, *_TRES):
            without_tres += 1
        else:
            own = _cells_of(row, needs_times="end" in columns)
            kept = {field: text for field, text in own.items() if field not in named}
            cells[number] = kept | cells_in(row, columns)
    if without_tres and not any(cells.values()):
        raise table.bad_header(
            "AllocTRES is empty for every job that ran, as when Slurm has no accounting database; "
            "name the columns that have the amounts, as in --columns cpu=NCPUS"
        )
    if without_tres:
        notify(f"left out {counted(without_tres, 'job')} whose AllocTRES is empty")
    if not has_tres and "gpu" not in named:
        notify("it has no AllocTRES, so no job is taken to have GPUs")
    return Rows(
        list(cells.items()), table.separator == ",", is_per_job=per != "pod", is_foreign=True
    )


def _require_fields(table: Table, columns: Mapping[str, Column]) -> None:
    given = {*table.header, *columns}
    needs = {
        "Submit": "submit" in given,
        "Elapsed": given & {"elapsed", "elapsedraw", "duration"} or {"start", "end"} <= given,
        "AllocTRES": given & {*_TRES, *_CPUS} or columns.keys() & AMOUNTS,
    }
    if missing := [field for field, is_there in needs.items() if not is_there]:
        raise table.bad_header(
            f"it is from sacct, and lacks {' and '.join(missing)}; run sacct with {_FORMAT}"
        )


def _has_run(row: Mapping[str, str], named: Mapping[str, Column]) -> bool:
    """Return False for a job that never started, or whose length is not known yet."""
    if row.get("start") in _NEVER:
        return False
    elapsed = _first(row, "elapsedraw", "elapsed")
    if "end" in named or not (elapsed or "duration" in named):
        return row.get(named["end"].name if "end" in named else "end", "") not in _NEVER
    # Slurm gives a job that was cancelled while it waited a start, and no allocation.
    return bool(row.get("alloctres") or not elapsed or elapsed.strip("0:"))


def _cells_of(row: Mapping[str, str], *, needs_times: bool) -> Cells:
    pairs = (pair.partition("=") for pair in _first(row, *_TRES).split(","))
    tres = {name.strip(): count for name, _, count in pairs}
    # The GPUs of each type are in the total too, where Slurm keeps one.
    typed = (count for name, count in tres.items() if name.startswith("gres/gpu:"))
    nodes, cpus = tres.get("node") or row.get("nnodes", ""), tres.get("cpu") or _first(row, *_CPUS)
    cells = {
        "name": _first(row, "jobid", "jobidraw"),
        "namespace": row.get("account", ""),
        "queue": row.get("partition", ""),
        "submit": row.get("submit", ""),
        "duration": row.get("elapsedraw") or _with_hours(row.get("elapsed", "")),
        "workers": nodes,
        "gpu": tres.get("gres/gpu") or str(sum(map(int, filter(str.isdecimal, typed)))),
        "cpu": cpus,
        "memory": _memory(tres.get("mem") or row.get("reqmem", ""), nodes, cpus),
    }
    if needs_times or not cells["duration"]:
        cells |= {"start": row.get("start", ""), "end": row.get("end", "")}
    return cells


def _memory(text: str, nodes: str, cpus: str) -> str:
    """Return a job's memory. Before Slurm 21.08, ReqMem ends in n or c: for each node or CPU."""
    if not (size := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([KMGTP]?)([nc?]?)", text)):
        return text
    count = {"n": nodes, "c": cpus}.get(size[3], "")
    amount = float(size[1]) * (int(count[:9]) if count.isdecimal() else 1)
    return f"{math.ceil(amount * 1024 ** 'KMGTP'.index(size[2] or 'M'))}Ki"


def _first(row: Mapping[str, str], *names: str) -> str:
    return next(filter(None, map(row.get, names)), "")


def _with_hours(elapsed: str) -> str:
    return f"0:{elapsed}" if elapsed.count(":") == 1 else elapsed
