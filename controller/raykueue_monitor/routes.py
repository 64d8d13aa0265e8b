"""The routes of `history.raykueue.io`. They are for whoever may list Workloads there."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from threading import Semaphore
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Response
from msgspec.structs import replace
from pydantic import AwareDatetime

from raykueue.diagnosis.readers import Reader
from raykueue.history.records import WorkRecord
from raykueue.k8s import resources
from raykueue.k8s.history_api import API_VERSION, READER_HEADER, ROOT, User, item_of
from raykueue.k8s.installation import MONITOR, SERVICE
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import Resource
from raykueue.views.usage_report import Key
from raykueue_monitor.callers import Callers, bearer_token
from raykueue_monitor.monitor import Monitor
from raykueue_monitor.store.reading import History, Selection
from raykueue_monitor.store.tables import OPEN

_LARGEST_PAGE = 5000
# Python runs one thread at a time, so more sums at once would only delay Events and take memory.
_SUMS_AT_ONCE = 2

# PostgreSQL refuses a NUL.
Words = Annotated[str, Query(pattern="^[^\x00]*$", max_length=512)]
Limit = Annotated[int, Query(ge=1)]
Token = Annotated[str, Query(alias="continue", pattern=r"^([0-9]{1,12}\.[0-9]{1,9} [^\x00]*)?$")]


def history_routes(monitor: Monitor, callers: Callers, own_namespace: str) -> APIRouter:
    webhook = f"system:serviceaccount:{own_namespace}:{SERVICE}"
    sums = Semaphore(_SUMS_AT_ONCE)

    def may(
        user: User, verb: str, resource: Resource, namespace: str | None, part: str = ""
    ) -> bool:
        named = {"group": resource.group, "resource": resource.plural, "subresource": part}
        return callers.may(user, resourceAttributes=named | {"verb": verb, "namespace": namespace})

    def caller(
        token: Annotated[str, Depends(bearer_token)],
        claimed: Annotated[str, Header(alias=READER_HEADER)] = "",
        namespace: str | None = None,
    ) -> User:
        proxy = callers.owner_of(token, MONITOR)
        if not (proxy and proxy.user == webhook and claimed):
            raise HTTPException(401, "the monitor takes reads of its history only from the webhook")
        user = msgspec.json.decode(base64.b64decode(claimed), type=User)
        if not may(user, "list", resources.WORKLOADS, namespace):
            where = f"in namespace {namespace}" if namespace else "cluster-wide"
            right = f"the right to list {resources.WORKLOADS.full_name} {where}"
            raise HTTPException(403, f"forbidden: the history takes {right}, which you lack")
        return user

    def reader_for(user: User, namespace: str | None) -> Reader:
        return Reader(None if may(user, "list", resources.WORKLOADS, None) else namespace)

    @contextmanager
    def reading() -> Iterator[History]:
        if not monitor.history:
            raise HTTPException(404, "the monitor keeps no history")
        with monitor.history.reading(is_up_to_date=monitor.is_up_to_date()) as history:
            yield history

    def require_up_to_date() -> None:
        if not monitor.is_up_to_date():
            raise HTTPException(503, "raykueue-monitor is not up to date; its /readyz says why")

    # Each of these is served for one namespace, and for all of them.
    lists = APIRouter()

    @lists.get("/workreports")
    def list_reports(namespace: str | None = None) -> Response:
        require_up_to_date()
        namespaces = [namespace] if namespace else list(monitor.reports)
        return _list(
            resources.WORK_REPORTS,
            (
                (each, uid, report)
                for each in namespaces
                for uid, report in monitor.reports.get(each, {}).copy().items()
            ),
        )

    @lists.get("/efficiencies")
    def list_efficiencies(namespace: str | None = None) -> Response:
        require_up_to_date()
        return _list(resources.EFFICIENCIES, monitor.sampler.summaries_in(namespace))

    @lists.get("/workrecords")
    def list_records(
        namespace: str | None = None,
        kind: Words = "",
        name: Words = "",
        user: Words = "",
        states: Words = "",
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        limit: Limit = 500,
        token: Token = "",
    ) -> Response:
        limit = min(limit, _LARGEST_PAGE)
        wanted = list(filter(None, states.split(",")))
        selection = Selection(namespace, kind, name, user, wanted, since, until)
        with reading() as history:
            records = history.records(selection, _place(token), limit + 1)
            gaps = history.gaps(since, until)
        page = records[:limit]
        more = _token(page[-1].created.timestamp(), page[-1].uid) if records[limit:] else ""
        items = ((record.namespace, record.uid, replace(record, output=())) for record in page)
        return _list(resources.WORK_RECORDS, items, more, gaps=gaps)

    @lists.get("/usagereports")
    def list_usage(
        namespace: str | None = None,
        by: Words = Key.NAMESPACE,
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        curves: bool = False,
    ) -> Response:
        if not set(keys := by.split(",")) <= set(Key) or len(set(keys)) < len(keys):
            raise HTTPException(400, f"by takes some of {', '.join(Key)}, each once")
        with sums, reading() as history:
            report = history.usage(
                namespace, since, until, list(map(Key, keys)), with_curves=curves
            )
        return _list(resources.USAGE_REPORTS, [(namespace or "", "usage", report)])

    @lists.get("/queuehistories")
    def list_queue_history(
        user: Annotated[User, Depends(caller)],
        namespace: str | None = None,
        queue: Words = "",
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
    ) -> Response:
        if not queue:
            return _list(resources.QUEUE_HISTORIES, ())
        end = until or datetime.now(UTC)
        with sums, reading() as history:
            past = history.of_queue(queue, namespace, since or end - timedelta(days=1), end)
        seen = reader_for(user, namespace)
        past = replace(
            past,
            preemptions=[each._replace(by=seen.identity(each.by)) for each in past.preemptions],
            quotas=past.quotas if may(user, "get", resources.CLUSTER_QUEUES, None) else [],
        )
        return _list(resources.QUEUE_HISTORIES, [(namespace or "", queue, past)])

    @lists.get("/runtimes")
    def list_run_times(namespace: str | None = None) -> Response:
        with reading() as history:
            times = history.run_times(namespace)
        items = ((namespace or "", f"{each.cluster_queue}.{each.kind}", each) for each in times)
        return _list(resources.RUN_TIMES, items)

    @lists.get("/tracedjobs")
    def list_trace(
        namespace: str | None = None,
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        limit: Limit = 500,
        token: Token = "",
    ) -> Response:
        limit = min(limit, _LARGEST_PAGE)
        period = since.timestamp() if since else 0, until.timestamp() if until else OPEN
        with reading() as history:
            rows = history.trace(namespace, period, _place(token), limit)
            gaps = history.gaps(since, until)
        more = _token(rows[-1].created, rows[-1].workload) if len(rows) == limit else ""
        items = ((row.namespace, row.workload, msgspec.Raw(row.cells)) for row in rows)
        return _list(resources.TRACED_JOBS, items, more, gaps=gaps)

    router = APIRouter(prefix=ROOT, dependencies=[Depends(caller)])
    router.include_router(lists)
    router.include_router(lists, prefix="/namespaces/{namespace}")

    @router.get("/namespaces/{namespace}/workrecords/{uid}")
    def get_record(namespace: str, uid: str, user: Annotated[User, Depends(caller)]) -> Response:
        seen = reader_for(user, namespace)
        with reading() as history:
            if not (record := history.record(namespace, uid)):
                raise HTTPException(404, f"the history has no such job in namespace {namespace}")
            record = replace(record, overtaken=history.overtaking(record, seen.namespace))
        if record.output and not may(user, "get", resources.PODS, namespace, "log"):
            record = replace(record, output=())
        return _json(item_of(resources.WORK_RECORDS, namespace, uid, _as_seen_by(seen, record)))

    @router.get("/namespaces/{namespace}/workrecords/{uid}/log")
    def get_output(namespace: str, uid: str, user: Annotated[User, Depends(caller)]) -> Response:
        if not may(user, "get", resources.PODS, namespace, "log"):
            right = f"the right to get pods/log in namespace {namespace}"
            raise HTTPException(403, f"forbidden: a job's output takes {right}, which you lack")
        with reading() as history:
            if not (output := history.output(namespace, uid)):
                raise HTTPException(404, "the history has none of that job's output")
        return _json(item_of(resources.WORK_RECORDS, namespace, uid, output))

    return router


def _as_seen_by(reader: Reader, record: WorkRecord) -> WorkRecord:
    steps = (replace(step, by=step.by and reader.identity(step.by)) for step in record.timeline)
    return replace(record, timeline=tuple(steps))


def _list(
    resource: Resource, items: Iterable[tuple[str, str, object]], more: str = "", **beside: object
) -> Response:
    named: Obj = {"apiVersion": API_VERSION, "kind": f"{resource.kind}List"}
    listed = [item_of(resource, *item) for item in items]
    return _json(named | {"metadata": {"continue": more}, "items": listed, **beside})


def _json(body: object) -> Response:
    return Response(msgspec.json.encode(body), media_type="application/json")


def _token(created: float, uid: str) -> str:
    return f"{created:.6f} {uid}"


def _place(token: str) -> tuple[float, str] | None:
    created, _, uid = token.partition(" ")
    return (float(created), uid) if token else None
