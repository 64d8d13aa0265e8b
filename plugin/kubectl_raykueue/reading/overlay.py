"""A source as it would be once some manifests were applied."""

from collections.abc import Sequence

from kubectl_raykueue.reading.source import Listing, Read, Source, selected
from raykueue.objects import Obj, map_at, namespaced_name
from raykueue.resources import Resource


class Overlay(Source):
    def __init__(self, base: Source, proposed: Sequence[Obj]) -> None:
        self.api = base.api
        self.spans_namespaces = base.spans_namespaces
        self._base = base
        self._proposed = proposed

    def prefetch(self, read: Read) -> None:
        self._base.prefetch(read)

    def versions(self, resource: Resource) -> list[str] | None:
        return self._base.versions(resource)

    def read(self, read: Read) -> Listing:
        listing = self._base.read(read)
        proposed = selected([obj for obj in self._proposed if read.resource.holds(obj)], read)
        if not proposed:
            return listing
        stored = {namespaced_name(obj): obj for obj in listing.objects}
        merged = dict(stored)
        for obj in proposed:
            key = namespaced_name(obj)
            merged[key] = obj | {"status": _lasting_status(stored.get(key, {}))}
        return Listing(list(merged.values()), listing.hidden)


def _lasting_status(stored: Obj) -> Obj:
    """A write leaves usage as it is, while conditions speak of the old spec."""
    return {key: value for key, value in map_at(stored, "status").items() if key != "conditions"}
