"""The questions to a head's dashboard, and the report that is made of the replies."""

from datetime import datetime
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from raykueue.errors import RayUnanswered
from raykueue.k8s.objects import NO_TIME, Obj
from raykueue.ray.runtime.activity import JOB_ENDINGS, Activity, live_jobs
from raykueue.ray.runtime.dashboard_api import Data, Get, Time, decoded
from raykueue.ray.runtime.heads import Sampling
from raykueue.ray.runtime.node_stats import Summary, summary_from
from raykueue.ray.runtime.report import STATUS_FRESH_FOR, STATUS_STOPPED, RayReport
from raykueue.ray.runtime.status_text import read_status_text
from raykueue.ray.runtime.waiting import Backlog
from raykueue.text import timestamp

__all__ = ["JOB_ENDINGS", "decoded", "report_from"]

T = TypeVar("T")

_AS_NEEDED = Sampling()


class _Status(Struct, Generic[T], rename="camel"):
    cluster_status: T


class _Written(Struct):
    time: Time | None = None


def report_from(
    get: Get, now: datetime, sampling: Sampling = _AS_NEEDED, earlier: RayReport | None = None
) -> Obj:
    """Return the report, or raise RayUnanswered.

    `earlier` is the head's last report, which shows what has stopped changing. A busy cluster with
    no backlog costs one request, and one more if it is sampled.
    """
    before = earlier or RayReport(NO_TIME)
    text = decoded(get, "/api/cluster_status?format=1", Data[_Status[str]]).data.cluster_status
    status = read_status_text(text)
    report: Obj = {"usage": {name: use._asdict() for name, use in status.usage.items()}}
    if status.written:
        report["statusWritten"] = status.written
        if status.written == before.status_written:
            report["statusChangedAt"] = timestamp(before.status_changed_at)
    is_waiting = bool(status.demands or status.pending_groups)
    if is_waiting or (status.is_busy and sampling.is_wanted and not before.status_written):
        _require_fresh_status(get, now)

    def sample() -> Summary:
        try:
            summary = summary_from(get, now, before.node_stats)
        except RayUnanswered as error:
            report["unsampled"] = str(error)
            return Summary([])
        report["nodeStats"] = msgspec.json.decode(msgspec.json.encode(summary.nodes))
        return summary

    if is_waiting:
        backlog = Backlog(get, status)
        report["liveJobs"] = live_jobs(get)
        summary = sample()
        quiet = summary if _looks_quiet(summary, sampling) else None
        report |= backlog.report(now, quiet, before.stalled_since)
    elif status.is_busy:
        if sampling.is_wanted:
            sample()
    elif alive := (activity := Activity(get)).alive():
        report["alive"] = alive.value
        if sampling.is_wanted:
            sample()
    else:
        report |= activity.idleness(now, sample().head_started_at)
    return report


def _looks_quiet(summary: Summary, sampling: Sampling) -> bool:
    """Guess, so as to spare requests. Whether work is quiet rests on its pods too."""
    return bool(summary.nodes) and not any(
        (node.cpu or 0) > sampling.quiet_cpu
        or (node.logical_gpus and any(gpu.utilization for gpu in node.gpus))
        for node in summary.nodes
    )


def _require_fresh_status(get: Get, now: datetime) -> None:
    written = decoded(get, "/api/cluster_status", Data[_Status[_Written | None]]).data
    at = written.cluster_status and written.cluster_status.time
    longest = STATUS_FRESH_FOR.total_seconds()
    if not at or abs(now.timestamp() - at) <= longest:
        return
    # It may be the head's clock that is wrong.
    if (Activity(get).head_clock or now.timestamp()) - at > longest:
        raise RayUnanswered(STATUS_STOPPED)
