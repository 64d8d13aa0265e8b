"""Reading from an API server over and over, for `--watch` and `wait`."""

import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence

from kubectl_raykueue.sources.live import LiveSource, refused
from kubectl_raykueue.sources.source import Needs
from raykueue.errors import ApiError, Unreachable
from raykueue.kube.api import NotServed
from raykueue.kube.flags import ConnectionFlags
from raykueue.kube.network import within
from raykueue.kube.watch import Mirror
from raykueue.objects import Obj
from raykueue.resources import QUEUE_VISIBILITY
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read
from raykueue.text import clock

# One admission changes several objects, and the states between are of no use to anyone.
_GATHER_SECONDS = 0.2
# Some causes depend on the clock, and single objects are read and not watched.
_REFRESH_SECONDS = 15
# A watch on a server that has frozen looks like one on a quiet cluster, so the server is probed.
_PROBE_SECONDS = 5
_RETRY_SECONDS = 1


class WatchedSource(LiveSource):
    """Each list is watched for as long as it is asked for.

    `tell` hears when the last state has gone stale. `on_object` gets every version of every object,
    even one that is deleted before a state could show it. Both are called from other threads.
    """

    def __init__(
        self, flags: ConnectionFlags, tell: Callable[[str], None], on_object: Callable[[Obj], None]
    ) -> None:
        super().__init__(flags, rediscovers=True)
        self._tell, self._on_object = tell, on_object
        self._mirrors: dict[Read, Mirror[Obj]] = {}
        self._singles: dict[Read, tuple[float, Listing]] = {}
        self._changed = threading.Event()
        self._heard_at, self._is_stale = self.now(), False

    def states(self, *needs: Needs) -> Iterator[ClusterState]:
        """Only the first can fail for a server that is away. None is made from stale lists."""
        state = self.state(*needs)
        threading.Thread(target=self._keep_probing, daemon=True).start()
        while True:
            self._keep_only(state.listings)
            yield state
            self._changed.wait(_REFRESH_SECONDS)
            time.sleep(_GATHER_SECONDS)
            while not (fresh := self._try_state(needs)):
                time.sleep(_RETRY_SECONDS)
            state = fresh

    def fetch(self, read: Read) -> Listing:
        if read.name:
            return self._single(read)
        if read not in self._mirrors:
            self._mirrors[read] = Mirror(
                self.api,
                read.resource,
                self._seen,
                namespace=read.namespace,
                query={"fieldSelector": read.fields, "labelSelector": read.labels},
                on_change=lambda *_: self._changed.set(),
                on_error=lambda *_: self._changed.set(),
            ).start()
        mirror = self._mirrors[read]
        mirror.tried.wait()
        failure = mirror.failure
        is_relisting = mirror.synced and getattr(failure, "status", None) in (404, 410)
        if failure and (isinstance(failure, NotServed) or not is_relisting):
            return refused(failure)
        return Listing(mirror.values())

    def _seen(self, obj: Obj) -> Obj:
        self._on_object(obj)
        return obj

    def _single(self, read: Read) -> Listing:
        due, listing = self._singles.get(read, (0.0, None))
        if not listing or time.monotonic() > due or read.resource == QUEUE_VISIBILITY:
            listing = super().fetch(read)
            self._singles[read] = time.monotonic() + _REFRESH_SECONDS, listing
        return listing

    def _try_state(self, needs: Sequence[Needs]) -> ClusterState | None:
        self._changed.clear()
        if was_stale := self._is_stale:
            if not self._probe():
                return None
            # Their connections may have died in silence.
            self._keep_only(())
        try:
            state = self.state(*needs)
        except (ApiError, Unreachable) as error:
            if getattr(error, "status", None) in (401, 403):
                raise
            self._go_stale(str(error))
            return None
        if was_stale:
            self._is_stale = False
            self._tell("the API server answers again, and what follows is up to date")
        return state

    def _keep_only(self, reads: Container[Read]) -> None:
        for read in [each for each in self._mirrors if each not in reads]:
            self._mirrors.pop(read).stop()
        self._singles = {read: each for read, each in self._singles.items() if read in reads}

    def _keep_probing(self) -> None:
        while True:
            time.sleep(_PROBE_SECONDS)
            if not self._is_stale:
                self._probe()

    def _probe(self) -> bool:
        try:
            within(_PROBE_SECONDS, lambda: self.api.client.get("/version"))
        except ApiError:
            pass  # Even a refusal shows that it is there.
        except (TimeoutError, Unreachable) as error:
            self._go_stale(str(error) or f"the API server has not answered in {_PROBE_SECONDS}s")
            return False
        self._heard_at = self.now()
        return True

    def _go_stale(self, reason: str) -> None:
        if not self._is_stale:
            self._is_stale = True
            since = clock(self._heard_at)
            self._tell(f"what is shown is stale, as of {since}: {reason}; trying again")
        self._changed.set()
