"""Reading from an API server over and over, for `--watch`."""

import threading
import time

from kubectl_raykueue.sources.live import LiveSource, refused
from raykueue.errors import ApiError, Unreachable
from raykueue.kube.api import NotServed
from raykueue.kube.flags import ConnectionFlags
from raykueue.kube.watch import Mirror
from raykueue.objects import Obj
from raykueue.resources import QUEUE_VISIBILITY
from raykueue.state.listings import Listing, Read

# One admission changes several objects, and the states between are of no use to anyone.
_GATHER_SECONDS = 0.2
# Some causes depend on the clock, and single objects are read and not watched.
_REFRESH_SECONDS = 15


class WatchedSource(LiveSource):
    """Each list that is asked for once is watched from then on."""

    def __init__(self, flags: ConnectionFlags) -> None:
        super().__init__(flags, rediscovers=True)
        self._mirrors: dict[Read, Mirror[Obj]] = {}
        self._singles: dict[Read, tuple[float, Listing]] = {}
        self._changed = threading.Event()

    def fetch(self, read: Read) -> Listing:
        if read.name:
            return self._single(read)
        if read not in self._mirrors:
            self._mirrors[read] = Mirror(
                self.api,
                read.resource,
                lambda obj: obj,
                namespace=read.namespace,
                query={"fieldSelector": read.fields, "labelSelector": read.labels},
                on_change=lambda *_: self._changed.set(),
            ).start()
        mirror = self._mirrors[read]
        mirror.tried.wait()
        failure = mirror.failure
        if failure and not (mirror.synced and _passes(failure)):
            return refused(failure)
        if failure and getattr(failure, "status", None) not in (404, 410):
            self.notices = [f"{failure}; trying again"]
        return Listing(mirror.values())

    def _single(self, read: Read) -> Listing:
        due, listing = self._singles.get(read, (0.0, None))
        if listing and (
            self.notices or (time.monotonic() < due and read.resource != QUEUE_VISIBILITY)
        ):
            return listing
        try:
            listing = super().fetch(read)
        except (ApiError, Unreachable) as error:
            if not (listing and _passes(error)):
                raise
        self._singles[read] = time.monotonic() + _REFRESH_SECONDS, listing
        return listing

    def wait_for_change(self) -> None:
        self._changed.wait(_REFRESH_SECONDS)
        time.sleep(_GATHER_SECONDS)
        self._changed.clear()
        self.notices = ()


def _passes(failure: Exception) -> bool:
    if isinstance(failure, ApiError):
        return not isinstance(failure, NotServed) and failure.status not in (401, 403)
    return isinstance(failure, Unreachable)
