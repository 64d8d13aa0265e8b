"""A listing is what came back for a Read. Absence is never concluded from a refusal."""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from raykueue.errors import Forbidden, RaykueueError
from raykueue.k8s.objects import Obj, map_at, namespaced_name
from raykueue.k8s.resources import Resource

T = TypeVar("T")
Key = tuple[str, str]


class Read(NamedTuple):
    """A source may give more than is asked for."""

    resource: Resource
    # None for all namespaces.
    namespace: str | None = None
    name: str = ""
    fields: str = ""
    labels: str = ""
    # Asks for no objects, but for every version that is served.
    discovery: bool = False
    # If it is hidden, that is not worth a notice.
    quiet: bool = False

    @property
    def is_whole(self) -> bool:
        return not (self.name or self.fields or self.labels or self.discovery)


class Hidden(StrEnum):
    FORBIDDEN = "forbidden"
    NOT_IN_SNAPSHOT = "not in the snapshot"
    OFFLINE = "offline"


class Listing(Struct, frozen=True, eq=False):
    objects: Sequence[Obj] = ()
    # Why there may be more than `objects`.
    hidden: Hidden | None = None
    # Empty if the resource is not served, and None if that is not known.
    versions: tuple[str, ...] | None = None
    # From a snapshot that does not say whether it covers every namespace.
    assumed_whole: bool = False
    # Why the monitor could not give it. Answers do without, and say so.
    failure: str = ""
    # Each round of reading makes a new state, and this spares it the parsing.
    _values: dict[Any, dict[Key, Any]] = {}

    def values(self, read: Callable[[Obj], T]) -> dict[Key, T]:
        if read not in self._values:
            self._values[read] = {namespaced_name(obj): read(obj) for obj in self.objects}
        return self._values[read]

    def followed_by(self, objects: dict[Key, Obj], version: str) -> "Listing":
        """Return the same list later on. What has not changed is not parsed again."""
        before = self.values(_raw)
        values: dict[Any, Any] = {
            read: {
                key: known[key] if before.get(key) is obj else read(obj)
                for key, obj in objects.items()
            }
            for read, known in self._values.items()
            if read is not _raw
        }
        return Listing(list(objects.values()), None, (version,), _values=values | {_raw: objects})


class Listings(Struct, frozen=True, kw_only=True, dict=True):
    listings: Mapping[Read, Listing] = {}
    # Laid over their namesakes, as if they had been applied.
    proposed: Sequence[Obj] = ()
    # Left out, as if they had been deleted.
    removed: Sequence[Obj] = ()
    # Keeps a resource to these namespaces, or to these names if it has none.
    only: Mapping[Resource, Container[str]] = {}
    # `replace` hands it on.
    _derived: dict[Hashable, tuple[object, Any]] = {}

    def derived(self, key: Hashable, basis: Sequence[Resource], derive: Callable[[], T]) -> T:
        """What is made from those resources alone is kept from one round of reading to the next."""
        reads = [self._reads.get(resource, {}) for resource in basis]
        inputs = reads, self.proposed, self.removed, self.only
        if key not in self._derived or self._derived[key][0] != inputs:
            self._derived[key] = inputs, derive()
        found: T = self._derived[key][1]
        return found

    def values(self, resource: Resource, read: Callable[[Obj], T]) -> dict[Key, T]:
        values: dict[Key, T] = {}
        only = self.only.get(resource)
        for listing in self._reads.get(resource, {}).values():
            every = listing.values(read)
            if only is None:
                values |= every
            elif resource.namespaced:
                values |= {key: every[key] for key in every if key[0] in only}
            else:
                values |= {key: every[key] for key in every if key[1] in only}
        if proposed := list(filter(resource.holds, self.proposed)):
            stored = Listings(listings=self.listings).objects(resource)
            for obj in proposed:
                # A write leaves usage as it is, while conditions speak of the old spec.
                status = map_at(stored.get(namespaced_name(obj)), "status")
                status = {key: value for key, value in status.items() if key != "conditions"}
                values[namespaced_name(obj)] = read(obj | {"status": status})
        for obj in filter(resource.holds, self.removed):
            values.pop(namespaced_name(obj), None)
        return values

    def objects(self, resource: Resource) -> Mapping[Key, Obj]:
        if resource not in self._objects:
            self._objects[resource] = self.values(resource, _raw)
        return self._objects[resource]

    def get(self, resource: Resource, name: str, namespace: str = "") -> Obj:
        """Return an empty object for one that is absent or hidden."""
        return self.objects(resource).get((namespace, name), {})

    def sees(self, resource: Resource, namespace: str | None = None) -> bool:
        """Tell whether an object that is not there is known not to exist."""
        seen = self._seen.get(resource, ())
        return None in seen or namespace in seen

    def seen_in(self, resource: Resource) -> set[str]:
        """Return the namespaces in which it was read by itself."""
        return set(filter(None, self._seen.get(resource, ())))

    def hidden(self, resource: Resource) -> Hidden | None:
        return next(
            filter(None, (listing.hidden for listing in self._reads.get(resource, {}).values())),
            None,
        )

    def require(self, resource: Resource, namespace: str | None = None) -> None:
        if self.sees(resource, namespace):
            return
        if self.hidden(resource) != Hidden.FORBIDDEN:
            raise RaykueueError(f"the snapshot has no {resource.kind} ({resource.full_name})")
        where = f"in namespace {namespace}" if resource.namespaced and namespace else "cluster-wide"
        raise Forbidden(f"forbidden: you lack the right to list {resource.full_name} {where}")

    def versions(self, resource: Resource) -> tuple[str, ...] | None:
        found = (listing.versions for listing in self._reads.get(resource, {}).values())
        return max((served for served in found if served is not None), key=len, default=None)

    def is_assumed_whole(self, resource: Resource) -> bool:
        return any(listing.assumed_whole for listing in self._reads.get(resource, {}).values())

    @cached_property
    def is_offline(self) -> bool:
        return any(listing.hidden == Hidden.OFFLINE for listing in self.listings.values())

    @cached_property
    def _reads(self) -> dict[Resource, dict[Read, Listing]]:
        reads: dict[Resource, dict[Read, Listing]] = {}
        for read, listing in self.listings.items():
            reads.setdefault(read.resource, {})[read] = listing
        return reads

    @cached_property
    def _seen(self) -> dict[Resource, set[str | None]]:
        return {
            resource: {
                read.namespace
                for read, listing in reads.items()
                if read.is_whole and not listing.hidden
            }
            for resource, reads in self._reads.items()
        }

    @cached_property
    def _objects(self) -> dict[Resource, Mapping[Key, Obj]]:
        return {}


def _raw(obj: Obj) -> Obj:
    return obj
