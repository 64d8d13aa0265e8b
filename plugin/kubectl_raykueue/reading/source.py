"""What every source of objects offers."""

from collections.abc import Sequence
from typing import NamedTuple

from raykueue.kube.api import Api
from raykueue.objects import Obj, namespace_of
from raykueue.resources import Resource

FORBIDDEN = "forbidden"
NOT_IN_SNAPSHOT = "not in the snapshot"
OFFLINE = "offline"


class Read(NamedTuple):
    resource: Resource
    # None for all namespaces.
    namespace: str | None = None
    name: str = ""
    # These only spare the API server work. A source may give more than they select.
    fields: str = ""
    labels: str = ""


class Listing(NamedTuple):
    objects: Sequence[Obj] = ()
    # Why there may be more than `objects`. If set, an object's absence proves nothing.
    hidden: str = ""
    served: bool = True

    @property
    def first(self) -> Obj | None:
        return self.objects[0] if self.objects else None


class Source:
    """By itself, a source that knows nothing, as with `--offline`."""

    api: Api | None = None
    # Whether the Workloads that it has are those of every namespace.
    spans_namespaces = True

    def read(self, read: Read) -> Listing:
        return Listing(hidden=OFFLINE)

    def prefetch(self, read: Read) -> None:
        """A hint that the read is coming."""

    def versions(self, resource: Resource) -> list[str] | None:
        """Those that the cluster serves, or None if that is not known."""
        return None


def selected(objects: Sequence[Obj], read: Read) -> list[Obj]:
    return [
        obj
        for obj in objects
        if (not read.namespace or namespace_of(obj) == read.namespace)
        and (not read.name or obj["metadata"].get("name") == read.name)
    ]
