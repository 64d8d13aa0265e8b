"""Readers of a log, from a container or from Ray, that go on from where they last stopped."""

import time
from collections.abc import Iterator
from urllib.parse import quote

from msgspec import Struct

from raykueue.client.api import Api
from raykueue.client.ray.asking import seconds_for_a_head
from raykueue.client.ray.dashboard import Dashboard
from raykueue.diagnosis.explanation import ContainerLog
from raykueue.diagnosis.log_sources import LogSource, RayLog
from raykueue.errors import RayUnanswered
from raykueue.k8s import resources
from raykueue.ray.runtime.replies import JOB_ENDINGS, decoded

_LARGEST_LOG = 64 * 2**20
_SILENCE_SECONDS = 30
# Ray's jobs API sends the whole log each time, so a long one is asked for less often.
_POLL_SECONDS = 1
_POLLED_CHARACTERS_A_SECOND = 500_000


class _Job(Struct):
    status: str
    submission_id: str | None = None
    start_time: float | None = None


class _Logs(Struct):
    logs: str


class ContainerReader:
    def __init__(self, api: Api, namespace: str, log: ContainerLog, tail: int) -> None:
        self._api = api
        self._path = f"{api.path(resources.PODS, namespace, log.pod)}/log"
        self._log = log
        self._tail = tail
        self._last_time = ""
        self.is_lost = False
        self.title = f"container {log.container} of pod {log.pod}" + (
            ", before its last restart" if log.is_previous else ""
        )

    def lines(self, *, follow: bool, silence: float | None = None) -> Iterator[str]:
        """With `follow`, wait for more until it ends, or has been quiet for `silence` seconds."""
        seen_until = self._last_time
        query = {
            "container": self._log.container,
            "previous": "true" if self._log.is_previous else None,
            "follow": "true" if follow and not self._log.is_previous else None,
            "tailLines": str(self._tail) if self._tail >= 0 and not seen_until else None,
            "timestamps": "true",
            "sinceTime": seen_until,
        }
        for line in self._api.client.lines(
            self._path, query, silence if follow else _SILENCE_SECONDS
        ):
            # The kubelet's times have a fixed width, so they sort as text.
            at, _, text = line.decode(errors="replace").partition(" ")
            if not at[:4].isdigit():
                # This is the kubelet's own word, on a log that it no longer has.
                self.is_lost = not self._last_time
                yield f"{at} {text}"
            elif at > seen_until:
                self._last_time = at
                yield text


class RayReader:
    is_lost = False

    def __init__(self, api: Api, log: RayLog, tail: int) -> None:
        self._dashboard = Dashboard(api, log.head, 3 * seconds_for_a_head(api))
        self._job_id = log.job_id
        self._tail = tail
        self._printed = 0

    @property
    def title(self) -> str:
        return f"job {self._job_id}, from Ray"

    def lines(self, *, follow: bool, silence: float | None = None) -> Iterator[str]:
        heard_at = time.monotonic()
        while True:
            self._dashboard.renew()
            self._job_id = self._job_id or self._newest_job()
            path = f"/api/jobs/{quote(self._job_id, safe='')}"
            # The status comes first, so that the last read has all that the job wrote.
            is_last = not follow or decoded(self._get, path, _Job).status in JOB_ENDINGS
            text = decoded(self._get, f"{path}/logs", _Logs).logs
            end = len(text) if is_last else max(text.rfind("\n"), text.rfind("\r")) + 1
            lines = text[self._printed : end].splitlines()
            self._printed = max(self._printed, end)
            yield from lines if self._tail < 0 else lines[max(0, len(lines) - self._tail) :]
            self._tail = -1
            heard_at = time.monotonic() if lines else heard_at
            if is_last or (silence and time.monotonic() - heard_at > silence):
                return
            time.sleep(_POLL_SECONDS + len(text) / _POLLED_CHARACTERS_A_SECOND)

    def _get(self, path: str) -> bytes:
        return self._dashboard.get(path, _LARGEST_LOG)

    def _newest_job(self) -> str:
        jobs = [job for job in decoded(self._get, "/api/jobs/", list[_Job]) if job.submission_id]
        if not jobs:
            raise RayUnanswered(
                "no job has been submitted to it, and a driver prints where it runs"
            )
        return str(max(jobs, key=lambda job: job.start_time or 0).submission_id)


LogReader = ContainerReader | RayReader


def reader_of(api: Api, namespace: str, log: LogSource, tail: int) -> LogReader:
    """With a `tail` of 0 or more, it starts with only that many lines."""
    if isinstance(log, RayLog):
        return RayReader(api, log, tail)
    return ContainerReader(api, namespace, log, tail)
