"""The output of Slurm's `sacct --parsable2`, as the cells of a trace."""

import re
from collections.abc import Collection, Mapping

from kubectl_raykueue.formats.trace_columns import Column, cells_in, columns_named, is_unrun
from kubectl_raykueue.formats.trace_rows import Cells, Rows
from kubectl_raykueue.formats.trace_table import Table

_IDS = ("jobid", "jobidraw")
_NEVER = ("", "None", "Unknown")


def is_sacct(header: Collection[str]) -> bool:
    return any(name in header for name in _IDS) and not {"name", "duration"} & {*header}


def read(table: Table, named: Mapping[str, Column]) -> Rows:
    """Return its jobs. The columns that the user has `named` take the place of sacct's own."""
    header = set(table.header)
    has_length = {"elapsed", "elapsedraw"} & header or {"start", "end"} <= header
    if not ("submit" in header and has_length and {"alloctres", "reqtres"} & header):
        raise table.bad_header(
            "it is from sacct, and lacks fields; run sacct with "
            "--format=JobID,Account,Partition,Submit,Start,Elapsed,NNodes,AllocTRES"
        )
    columns = columns_named(table, named)
    cells = {}
    for number, row in table.rows():
        # A step, such as 7.batch, runs within its job's allocation.
        if "." not in _id_of(row):
            own = None if is_unrun(row, named) else _cells_of(row)
            cells[number] = own and own | cells_in(row, columns)
    return Rows(cells, table.separator == ",", is_per_job=True, is_foreign=True)


def _cells_of(row: Mapping[str, str]) -> Cells | None:
    """Return None for a job that never started, or has not ended."""
    tres = row.get("alloctres", row.get("reqtres", ""))
    if row.get("start") in _NEVER or not tres:
        return None
    given = {name: count for name, _, count in (pair.partition("=") for pair in tres.split(","))}
    # The GPUs of each type are in the total too, where Slurm keeps one.
    typed = (count for name, count in given.items() if name.startswith("gres/gpu:"))
    cells = {
        "name": _id_of(row),
        "namespace": row.get("account", ""),
        "queue": row.get("partition", ""),
        "submit": row.get("submit", ""),
        "duration": row.get("elapsedraw") or _with_hours(row.get("elapsed", "")),
        "workers": given.get("node") or row.get("nnodes", ""),
        "gpu": given.get("gres/gpu") or str(sum(map(int, filter(str.isdecimal, typed)))),
        "cpu": given.get("cpu", ""),
        "memory": re.sub("([KMGTP])$", r"\1i", given.get("mem", "")),
    }
    if not cells["duration"]:
        if row.get("end", "") in _NEVER:
            return None
        cells |= {"start": row.get("start", ""), "end": row["end"]}
    return cells


def _id_of(row: Mapping[str, str]) -> str:
    return row.get("jobid") or row.get("jobidraw", "")


def _with_hours(elapsed: str) -> str:
    return f"0:{elapsed}" if elapsed.count(":") == 1 else elapsed
