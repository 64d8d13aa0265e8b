"""A source that reads the output of `snapshot`, or of `kubectl get -o yaml` or `-o json`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from kubectl_raykueue.formats.documents import BrokenFile, read_bytes, saved_objects
from kubectl_raykueue.formats.field_types import correct_types
from kubectl_raykueue.formats.released_reports import reports_in_events
from kubectl_raykueue.formats.snapshot_header import read_header
from kubectl_raykueue.sources.source import Access, Source
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    describe,
    dotted,
    group_of,
    kind_of,
    list_at,
    name_of,
    namespace_of,
    text_at,
    time_at,
    uid_of,
    version_of,
)
from raykueue.ray.runtime.heads import Head
from raykueue.ray.runtime.report import REPORT, RayAnswers
from raykueue.state.listings import Hidden, Key, Listing, Read

LARGEST_SNAPSHOT = 2**30


class SnapshotSource(Source):
    def __init__(self, path: str) -> None:
        super().__init__()
        lists, objects = saved_objects(path, read_bytes(path, LARGEST_SNAPSHOT))
        self._header = read_header(path, lists)
        self._by_kind: dict[tuple[str, str], dict[Key, Obj]] = {}
        for obj in objects:
            if not ((kind := kind_of(obj)) and (name := name_of(obj))):
                raise BrokenFile(
                    path, None, "not `kubectl get` output: an object has no kind or name"
                )
            if fault := correct_types(obj):
                raise BrokenFile(
                    path, None, f"{describe(obj)}: {dotted(fault.path)}: {fault.message}"
                )
            # Captures that overlap hold some objects twice.
            self._by_kind.setdefault((group_of(obj), kind), {})[namespace_of(obj), name] = obj
        if _repair_uids([obj for of_kind in self._by_kind.values() for obj in of_kind.values()]):
            self.notices = [f"{path} has UIDs that are missing or repeated, so owners go by name"]
        self._now = self._header.captured_at or _newest_time(objects)
        for report in reports_in_events(self._objects(resources.EVENTS).values(), self._now):
            of_kind = self._by_kind.setdefault((group_of(report), kind_of(report)), {})
            of_kind[namespace_of(report), name_of(report)] = report
        working = (*resources.QUEUEABLE, resources.WORKLOADS, resources.LOCAL_QUEUES)
        namespaces = set(self._header.partial.get(resources.RAY_CLUSTERS.kind, ())) or {
            namespace for resource in working for namespace, _ in self._objects(resource)
        }
        if len(namespaces) == 1:
            self.namespace = namespaces.pop()
        self._listings: dict[tuple[resources.Resource, bool], Listing] = {}

    def now(self) -> datetime:
        return self._now

    def read(self, reads: Sequence[Read]) -> Iterable[Listing]:
        return map(self._listing, reads)

    def ask(self, heads: frozenset[Head]) -> RayAnswers:
        kind = kind_of(REPORT)
        said = list(self._by_kind.get((group_of(REPORT), kind), {}).values())
        is_whole = kind in self._header.kinds or (said and kind not in self._header.partial)
        return RayAnswers(said, is_partial=not is_whole)

    def allows(self, access: Access) -> bool:
        """A snapshot knows only what its maker could not read."""
        resource = access.resource
        is_hidden = self._listing(Read(resource, access.namespace or None)).hidden
        is_told = resource.kind in self._header.partial or not resource.namespaced
        return not (is_hidden and is_told)

    def _listing(self, read: Read) -> Listing:
        header = self._header
        kind = read.resource.kind
        objects = self._objects(read.resource)
        is_read = (
            read.namespace in header.partial[kind] if kind in header.partial else bool(objects)
        )
        is_read |= kind in header.kinds
        if (read.resource, is_read) not in self._listings:
            versions = tuple(sorted(set(map(version_of, objects.values())), reverse=True)) or None
            self._listings[read.resource, is_read] = Listing(
                list(objects.values()),
                None if is_read else Hidden.NOT_IN_SNAPSHOT,
                header.versions.get(kind, versions),
                assumed_whole=kind not in header.kinds and kind not in header.partial,
            )
        return self._listings[read.resource, is_read]

    def _objects(self, resource: resources.Resource) -> dict[Key, Obj]:
        return self._by_kind.get((resource.group, resource.kind), {})


def _newest_time(objects: Sequence[Obj]) -> datetime:
    created = {text_at(obj, "metadata", "creationTimestamp") for obj in objects}
    newest = max(filter(None, map(time_at, created)), default=NO_TIME)
    # The API server sets those, while whoever writes a condition chooses its time.
    latest_possible = max(newest, datetime.now(UTC)) + timedelta(days=1)
    conditions = (
        condition for obj in objects for condition in list_at(obj, "status", "conditions")
    )
    changed = filter(
        None, map(time_at, {text_at(condition, "lastTransitionTime") for condition in conditions})
    )
    return max([newest, *(time for time in changed if time < latest_possible)])


def _repair_uids(objects: Sequence[Obj]) -> bool:
    """Redaction leaves UIDs that join nothing, or everything.

    This tells whether an owner had one.
    """
    uids = list(map(uid_of, objects))
    useless = {"", *(uid for uid, count in Counter(uids).items() if count > 1)}
    made = set()
    for obj in (obj for obj, uid in zip(objects, uids, strict=True) if uid in useless):
        obj["metadata"]["uid"] = _full_name(obj)
        made.add(uid_of(obj))
    lost = [
        (owner, name)
        for obj in objects
        for owner in list_at(obj, "metadata", "ownerReferences")
        if isinstance(owner, dict)
        if made or not text_at(owner, "uid")
        for name in [f"{text_at(owner, 'kind')}/{namespace_of(obj)}/{text_at(owner, 'name')}"]
        if name in made or text_at(owner, "uid") in useless
    ]
    kept = {_full_name(obj): uid_of(obj) for obj in objects} if lost else {}
    for owner, name in lost:
        owner["uid"] = kept.get(name, name)
    return bool(lost)


def _full_name(obj: Obj) -> str:
    return f"{kind_of(obj)}/{namespace_of(obj)}/{name_of(obj)}"
