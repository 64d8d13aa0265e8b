"""Reading from an API server over and over, for `--watch`."""

import threading
import time

from kubectl_raykueue.reading.live import LiveSource, failed_listing
from kubectl_raykueue.reading.source import Listing, Read
from raykueue.errors import ApiError, Unreachable
from raykueue.kube.api import Api, NotServed
from raykueue.kube.watch import Mirror
from raykueue.objects import Obj

# One admission changes several objects, and the states between are of no use to anyone.
_GATHER_SECONDS = 0.2
# Some causes depend on the clock, and single objects are read and not watched.
_REFRESH_SECONDS = 15


class WatchedSource(LiveSource):
    """Each list that is asked for once is watched from then on."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._mirrors: dict[Read, Mirror[Obj]] = {}
        self._changed = threading.Event()
        self._refreshed = time.monotonic()

    def prefetch(self, read: Read) -> None:
        if read.name:
            super().prefetch(read)
        elif read not in self._mirrors:
            self._mirrors[read] = Mirror(
                self.api,
                read.resource,
                lambda obj: obj,
                namespace=read.namespace,
                query={"fieldSelector": read.fields, "labelSelector": read.labels},
                on_change=lambda *_: self._changed.set(),
            ).start()

    def read(self, read: Read) -> Listing:
        if read.name:
            return super().read(read)
        self.prefetch(read)
        mirror = self._mirrors[read]
        mirror.tried.wait()
        failure = mirror.failure
        if failure and not isinstance(failure, ApiError | Unreachable):
            raise failure
        if failure and (
            not mirror.synced or (isinstance(failure, ApiError) and failure.status == 401)
        ):
            return failed_listing(failure)
        return Listing(mirror.values(), served=not isinstance(failure, NotServed))

    @property
    def outage(self) -> str:
        failures = (mirror.failure for mirror in self._mirrors.values())
        return next((str(each) for each in failures if isinstance(each, Unreachable)), "")

    def wait_for_change(self) -> None:
        self._changed.wait(_REFRESH_SECONDS)
        time.sleep(_GATHER_SECONDS)
        self._changed.clear()
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._reads, self._refreshed = {}, time.monotonic()
