"""Reading from saved `kubectl get -o yaml` or `-o json` output."""

from kubectl_raykueue.reading.documents import BrokenFile, read_bytes, saved_objects
from kubectl_raykueue.reading.source import NOT_IN_SNAPSHOT, Listing, Read, Source, selected
from raykueue import resources
from raykueue.objects import Obj, group_of, kind_of, namespace_of, text_at, version_of
from raykueue.resources import Resource

LARGEST_SNAPSHOT = 2**30


class SnapshotSource(Source):
    def __init__(self, path: str) -> None:
        self.path = path
        by_identity: dict[tuple[str, str], dict[tuple[str, str], Obj]] = {}
        for obj in saved_objects(path, read_bytes(path, LARGEST_SNAPSHOT)):
            if not (kind_of(obj) and (name := text_at(obj, "metadata", "name"))):
                raise BrokenFile(
                    path, None, "not `kubectl get` output: an object has no kind or name"
                )
            # Captures that overlap hold some objects twice.
            by_identity.setdefault((group_of(obj), kind_of(obj)), {})[namespace_of(obj), name] = obj
        self._by_kind = {kind: list(objects.values()) for kind, objects in by_identity.items()}
        working = (*resources.QUEUEABLE, resources.WORKLOADS, resources.LOCAL_QUEUES)
        namespaces = {namespace_of(obj) for resource in working for obj in self._objects(resource)}
        self.only_namespace = namespaces.pop() if len(namespaces) == 1 else None
        self.spans_namespaces = self.only_namespace is None

    def read(self, read: Read) -> Listing:
        objects = self._objects(read.resource)
        return Listing(selected(objects, read)) if objects else Listing(hidden=NOT_IN_SNAPSHOT)

    def versions(self, resource: Resource) -> list[str] | None:
        return sorted({version_of(obj) for obj in self._objects(resource)}, reverse=True) or None

    def _objects(self, resource: Resource) -> list[Obj]:
        return self._by_kind.get((resource.group, resource.kind), [])
