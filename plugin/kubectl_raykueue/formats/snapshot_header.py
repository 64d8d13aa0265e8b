"""A snapshot's header: when it was taken, and what was read."""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from kubectl_raykueue.formats.documents import BrokenFile
from raykueue.k8s.objects import Obj, dig, list_at, map_at, time_at
from raykueue.ray.runtime.report import REPORT
from raykueue.state.cluster_state import ClusterState
from raykueue.text import timestamp

FORMAT = 1
_HEADER = "raykueue"


@dataclass
class Header:
    captured_at: datetime | None = None
    # Those that were read everywhere.
    kinds: set[str] = field(default_factory=set)
    # Those that were not, with the namespaces in which they were.
    partial: dict[str, set[str]] = field(default_factory=dict)
    versions: dict[str, tuple[str, ...]] = field(default_factory=dict)


def read_header(file: str, lists: Iterable[Obj]) -> Header:
    """Add up the headers of Lists that follow one another."""
    header = Header()
    for raw in (listing[_HEADER] for listing in lists if _HEADER in listing):
        captured_at = time_at(raw, "capturedAt")
        if (number := dig(raw, "format")) not in (FORMAT, str(FORMAT)):
            problem = f"its format is {number!r:.40}, and this raykueue reads {FORMAT}"
            raise BrokenFile(file, None, problem)
        if (written := raw.get("capturedAt")) and not captured_at:
            raise BrokenFile(file, None, f"raykueue.capturedAt: {written!r:.40} is not a time")
        if not isinstance(raw.get("kinds"), list | None):
            raise BrokenFile(file, None, "raykueue.kinds: it must be a list")
        header.captured_at = max(filter(None, [captured_at, header.captured_at]), default=None)
        header.kinds.update(map(str, list_at(raw, "kinds")))
        for kind in map_at(raw, "partial"):
            header.partial.setdefault(kind, set()).update(map(str, list_at(raw, "partial", kind)))
        for kind in map_at(raw, "versions"):
            header.versions[kind] = tuple(map(str, list_at(raw, "versions", kind)))
    return header


def header_of(state: ClusterState) -> Obj:
    header: Obj = {"format": FORMAT, "capturedAt": timestamp(state.taken_at)}
    header |= {"kinds": [], "partial": {}, "versions": {}}
    for resource in sorted({read.resource for read in state.listings}):
        seen_in = {
            read.namespace
            for read, listing in state.listings.items()
            if read.resource == resource and not (read.discovery or read.name or listing.hidden)
        }
        if None in seen_in or not (seen_in or state.hidden(resource)):
            header["kinds"].append(resource.kind)
        else:
            header["partial"][resource.kind] = sorted(filter(None, seen_in))
        versions = state.versions(resource)
        if versions is not None and not resource.built_in:
            header["versions"][resource.kind] = versions
    if state.ray and state.ray.is_partial:
        header["partial"][REPORT["kind"]] = []
    elif state.ray:
        insort(header["kinds"], REPORT["kind"])
    return {_HEADER: header}
