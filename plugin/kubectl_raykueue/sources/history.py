"""The monitor's history, read through the API server."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from math import inf
from typing import NamedTuple

import msgspec

from kubectl_raykueue.progress import waiting_for
from raykueue.client.api import Api
from raykueue.client.http import Query
from raykueue.client.network import in_background
from raykueue.errors import ApiError, HistoryDown, NoHistory, RaykueueError
from raykueue.history.records import KeptOutput, QueueHistory, WorkRecord
from raykueue.history.runs import Gap
from raykueue.k8s import resources
from raykueue.k8s.history_api import status_in
from raykueue.k8s.objects import Obj, list_at, map_at, text_at
from raykueue.k8s.resources import Resource
from raykueue.views.usage_report import Key, Report

_PAGE_SIZE = 2000


class Records(NamedTuple):
    # The newest come first.
    records: list[WorkRecord]
    has_more: bool
    gaps: list[Gap]


class History:
    """Each read raises NoHistory on a cluster that keeps none."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def records(
        self, scope: str | None, limit: int | None, **wanted: str | datetime | None
    ) -> Records:
        records = []
        for page in self._pages(resources.WORK_RECORDS, scope, limit, wanted):
            records += [status_in(item, WorkRecord) for item in list_at(page, "items")]
        return Records(records, bool(text_at(page, "metadata", "continue")), _gaps_in(page))

    def whole(self, record: WorkRecord) -> WorkRecord:
        return status_in(
            self._get(resources.WORK_RECORDS, record.namespace, record.uid), WorkRecord
        )

    def output(self, record: WorkRecord) -> KeptOutput:
        item = self._get(resources.WORK_RECORDS, record.namespace, record.uid, "/log")
        return status_in(item, KeptOutput)

    def usage(
        self,
        scope: str | None,
        since: datetime | None,
        until: datetime | None,
        by: tuple[Key, ...],
        *,
        with_curves: bool,
    ) -> Report:
        wanted = {"since": since, "until": until, "by": ",".join(by), "curves": str(with_curves)}
        [page] = self._pages(resources.USAGE_REPORTS, scope, None, wanted)
        return status_in(map_at(page, "items", 0), Report)

    def runs(
        self, scope: str | None, cluster_queue: str, since: datetime, until: datetime
    ) -> QueueHistory:
        [page] = self._pages(
            resources.QUEUE_HISTORIES,
            scope,
            None,
            {"queue": cluster_queue, "since": since, "until": until},
        )
        return status_in(map_at(page, "items", 0), QueueHistory)

    def trace(
        self, scope: str | None, since: datetime | None, until: datetime | None
    ) -> tuple[list[Obj], list[Gap]]:
        """Return the cells of each row of a trace."""
        rows = []
        for page in self._pages(
            resources.TRACED_JOBS, scope, None, {"since": since, "until": until}
        ):
            rows += [map_at(item, "status") for item in list_at(page, "items")]
        return rows, _gaps_in(page)

    def _pages(
        self,
        resource: Resource,
        scope: str | None,
        limit: int | None,
        wanted: Mapping[str, str | datetime | None],
    ) -> Iterator[Obj]:
        query: dict[str, str | int | None] = {
            key: value.isoformat() if isinstance(value, datetime) else value
            for key, value in wanted.items()
        }
        left = limit or inf
        while left > 0 and query.get("continue") != "":
            page = self._get(resource, scope, query=query | {"limit": int(min(left, _PAGE_SIZE))})
            query["continue"] = text_at(page, "metadata", "continue")
            left -= len(list_at(page, "items"))
            yield page

    def _get(
        self,
        resource: Resource,
        namespace: str | None,
        name: str = "",
        part: str = "",
        query: Query | None = None,
    ) -> Obj:
        path = self._api.path(resource, namespace, name, resource.versions[0]) + part
        try:
            return waiting_for(
                in_background(lambda: self._api.client.get(path, query)), "Reading the history"
            )
        except ApiError as error:
            # Rights are checked first, so an API that is not there can be forbidden too.
            is_absent = error.status == 403 and not self._api.version(resource)
            if is_absent or (error.status == 404 and not name):
                raise NoHistory(
                    "this cluster serves no history; that takes the chart's values monitor.enabled "
                    "and monitor.history.enabled, and a `helm upgrade` after the off switch"
                ) from None
            if error.status >= 500:
                said = f"{error.said} (an admin's `doctor` says more)"
                raise HistoryDown(f"the history cannot be read: {said}") from None
            raise RaykueueError(error.said) from None


def _gaps_in(page: Obj) -> list[Gap]:
    return msgspec.convert(list_at(page, "gaps"), list[Gap])
