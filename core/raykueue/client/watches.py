"""Watches give a new ClusterState after each change, for `--watch`, `wait` and the monitor."""

import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

from raykueue.client.api import Api, NotServed
from raykueue.client.fetching import fetch, refused, selectors
from raykueue.client.informer import WATCH_SECONDS, Bookmark, Informer
from raykueue.client.network import in_background, within
from raykueue.client.ray.asking import RayPoller
from raykueue.errors import ApiError, Unreachable
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import HISTORY, QUEUE_VISIBILITY, QUEUEABLE, WORK_REPORTS, Resource
from raykueue.kinds.registry import OTHER_RESOURCES
from raykueue.reads.needs import Needs, gather
from raykueue.reads.trimming import Trim, parsed_as
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key, Listing, Read
from raykueue.text import clock

OnChange = Callable[[Resource, Key, Obj | None], None]

# One admission changes several objects, and the states between are of no use to anyone.
_GATHER_SECONDS = 0.2
# Some causes depend on the clock, and single objects are read and not watched.
_REFRESH_SECONDS = 15
# The monitor's answers cannot be watched, and change with what the reader cannot see.
_MONITOR_SECONDS = 3
# A watch on a server that has frozen looks like one on a quiet cluster, so the server is probed.
_PROBE_SECONDS = 5
_RETRY_SECONDS = 1


class Watches:
    """Each list is watched for as long as it is asked for.

    `tell` hears when the last state has gone stale. `on_change` gets every version of every object,
    even one that is deleted before a state could show it. Both are called from other threads.
    """

    def __init__(
        self,
        api: Api,
        trim: Trim,
        tell: Callable[[str], None],
        on_change: OnChange,
        watch_seconds: int = WATCH_SECONDS,
        ray_seconds: float = _REFRESH_SECONDS,
        blank: Callable[[], ClusterState] = ClusterState,
    ) -> None:
        self._api = api
        self._trim = trim
        self._blank = blank
        self._watch_seconds = watch_seconds
        self._tell = tell
        self._on_change = on_change
        self._informers: dict[Read, Informer[Obj]] = {}
        self._listings: dict[Read, Listing] = {}
        # The informers that have changed since their listing was made.
        self._outdated: set[Read] = set()
        # From the `bookmarks` of an earlier program, so that these lists begin where it left off.
        self.resume_from: dict[str, Bookmark] = {}
        self._singles_due: dict[Read, float] = {}
        self._changed = threading.Event()
        self._heard_at = datetime.now(UTC)
        self._stale = ""
        self._prober: object = None
        self._ray = RayPoller(api, ray_seconds, self._changed.set)

    @property
    def is_stale(self) -> bool:
        return bool(self._stale)

    @property
    def has_gap(self) -> bool:
        """Whether `on_change` may have missed a version of some work."""
        informers = list(self._informers.values())
        of_work = *QUEUEABLE, *OTHER_RESOURCES
        return any(informer.has_gap for informer in informers if informer.resource in of_work)

    def informer_of(self, resource: Resource) -> Informer[Obj] | None:
        """Return the one that watches the resource in every namespace."""
        return self._informers.get(Read(resource))

    def is_catching_up(self, resource: Resource) -> bool:
        informers = list(self._informers.values())
        return any(each.is_catching_up for each in informers if each.resource == resource)

    def bookmarks(self, resources: Container[Resource]) -> dict[str, Bookmark]:
        return {
            _name_of(read): bookmark
            for read, informer in list(self._informers.items())
            if read.resource in resources and (bookmark := informer.bookmark)
        }

    @property
    def fault(self) -> str:
        """Why changes may not be arriving. It is empty while they are."""
        broken = (
            f"not watching {informer.resource.full_name}: {informer.failure or 'listing it'}"
            for informer in list(self._informers.values())
            if not (informer.current or isinstance(informer.failure, NotServed))
        )
        return self._stale or next(broken, "")

    def states(self, needs: Sequence[Needs]) -> Iterator[ClusterState]:
        """Only the first state can fail for a server that is away.

        No state is made from stale lists.
        """
        state = self._state(needs)
        self._stale = ""
        self._prober = self._prober or in_background(self._keep_probing)
        while True:
            self._keep_only(state.listings)
            yield state
            asks_monitor = any(
                read.resource == WORK_REPORTS and listing.versions
                for read, listing in state.listings.items()
            )
            self._changed.wait(_MONITOR_SECONDS if asks_monitor else _REFRESH_SECONDS)
            time.sleep(_GATHER_SECONDS)
            while not (fresh := self._try_state(needs)):
                time.sleep(_RETRY_SECONDS)
            state = fresh

    def _state(self, needs: Sequence[Needs]) -> ClusterState:
        return gather(
            self._blank(), needs, self._read, self._ray.answers, partial(datetime.now, UTC)
        )

    def _read(self, reads: Sequence[Read]) -> Iterator[Listing]:
        for read in reads:
            if not (_is_polled(read) or read in self._informers):
                self._informers[read] = Informer(
                    self._api,
                    read.resource,
                    self._trim,
                    parsed_as=parsed_as(self._trim, read.resource),
                    namespace=read.namespace,
                    query=selectors(read),
                    on_change=partial(self._note, read),
                    on_error=lambda *_: self._changed.set(),
                    watch_seconds=self._watch_seconds,
                    resume_from=self.resume_from.pop(_name_of(read), None),
                )
                self._outdated.add(read)
                self._informers[read].start()
        for read in reads:
            if _is_polled(read):
                self._listings[read] = self._single(read)
            else:
                self._listings[read] = self._from_informer(read)
            yield self._listings[read]

    def _note(self, read: Read, namespace: str, name: str) -> None:
        if informer := self._informers.get(read):
            self._on_change(read.resource, (namespace, name), informer.get(namespace, name))
        self._outdated.add(read)
        self._changed.set()

    def _from_informer(self, read: Read) -> Listing:
        informer = self._informers[read]
        last = self._listings.get(read) or Listing()
        informer.tried.wait()
        failure = informer.failure
        is_relisting = informer.synced and getattr(failure, "status", None) in (404, 410)
        if failure and (isinstance(failure, NotServed) or not is_relisting):
            self._outdated.add(read)
            return refused(failure)
        if read not in self._outdated:
            return last
        self._outdated.discard(read)
        return last.followed_by(informer.by_key(), informer.version)

    def _single(self, read: Read) -> Listing:
        if time.monotonic() < self._singles_due.get(read, 0) and read.resource != QUEUE_VISIBILITY:
            return self._listings[read]
        listing = fetch(self._api, self._trim, read)
        # A monitor that is down takes a while to say so, and would hold up each state.
        is_answer = read.resource == WORK_REPORTS and listing.versions
        self._singles_due[read] = time.monotonic() + (1 if is_answer else _REFRESH_SECONDS)
        return listing

    def _try_state(self, needs: Sequence[Needs]) -> ClusterState | None:
        self._changed.clear()
        if was_stale := self._stale:
            if not self._probe():
                return None
            # Their connections may have died in silence.
            for read, informer in self._informers.items():
                self._informers[read] = informer.successor()
                self._informers[read].start()
        try:
            state = self._state(needs)
        except (ApiError, Unreachable) as error:
            if getattr(error, "status", None) in (401, 403):
                raise
            self._go_stale(str(error))
            return None
        if was_stale:
            self._stale = ""
            self._tell("the API server answers again, and what follows is up to date")
        return state

    def _keep_only(self, reads: Container[Read]) -> None:
        for read in [read for read in self._listings if read not in reads]:
            del self._listings[read]
            self._singles_due.pop(read, None)
        for read in [read for read in self._informers if read not in reads]:
            self._informers.pop(read).stop()

    def _keep_probing(self) -> None:
        while True:
            time.sleep(_PROBE_SECONDS)
            if not self._stale:
                self._probe()

    def _probe(self) -> bool:
        try:
            within(_PROBE_SECONDS, lambda: self._api.client.get("/version"))
        except ApiError:
            pass  # Even a refusal shows that it is there.
        except (TimeoutError, Unreachable) as error:
            self._go_stale(str(error) or f"the API server has not answered in {_PROBE_SECONDS}s")
            return False
        self._heard_at = datetime.now(UTC)
        return True

    def _go_stale(self, reason: str) -> None:
        if not self._stale:
            since = clock(self._heard_at)
            self._tell(f"what is shown is stale, as of {since}: {reason}; trying again")
        self._stale = reason
        self._changed.set()


def _is_polled(read: Read) -> bool:
    return bool(read.name) or read.resource in HISTORY


def _name_of(read: Read) -> str:
    parts = read.resource.full_name, read.namespace, read.fields, read.labels
    return " ".join(filter(None, parts))
