"""This module turns the rows of Slurm's `sacct --parsable2` into the cells of a trace."""

import re
from collections.abc import Collection, Mapping

from kubectl_raykueue.formats.trace_columns import BadHeader

_IDS = ("jobid", "jobidraw")
_NEVER = ("", "None", "Unknown")


def is_sacct(header: Collection[str]) -> bool:
    return any(name in header for name in _IDS) and not {"name", "duration"} & {*header}


def require_fields(header: Collection[str]) -> None:
    has_length = {"elapsed", "elapsedraw"} & {*header} or {"start", "end"} <= {*header}
    if not ("submit" in header and has_length and {"alloctres", "reqtres"} & {*header}):
        raise BadHeader(
            "it is from sacct, and lacks fields; run sacct with "
            "--format=JobID,Account,Partition,Submit,Start,Elapsed,NNodes,AllocTRES"
        )


def is_step(row: Mapping[str, str]) -> bool:
    """A step runs within its job's allocation."""
    return "." in _id_of(row)


def cells_of(row: Mapping[str, str]) -> dict[str, str] | None:
    """The amounts are for the whole job. This gives None for a job that never started."""
    tres = row.get("alloctres", row.get("reqtres", ""))
    if row.get("start") in _NEVER or not tres:
        return None
    given = dict(pair.partition("=")[::2] for pair in tres.split(","))
    # The GPUs of each type are in the total too, where Slurm keeps one.
    typed = (count for name, count in given.items() if name.startswith("gres/gpu:"))
    cells = {
        "name": _id_of(row),
        "namespace": row.get("account", ""),
        "queue": row.get("partition", ""),
        "submit": row.get("submit", ""),
        "duration": row.get("elapsedraw") or _with_hours(row.get("elapsed", "")),
        "workers": given.get("node") or row.get("nnodes", ""),
        "gpu": given.get("gres/gpu") or str(sum(int(it) for it in typed if it.isdecimal())),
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
