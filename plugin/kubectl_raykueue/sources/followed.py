"""Sources for a program that stays open: one that follows, and one that reads what it has."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubectl_raykueue.sources.live import LiveSource
from kubectl_raykueue.sources.source import Access, Source
from raykueue.client.flags import ConnectionFlags
from raykueue.client.watches import Watches
from raykueue.k8s.objects import Obj
from raykueue.ray.runtime.heads import Head
from raykueue.ray.runtime.report import RayAnswers
from raykueue.reads.needs import Needs
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read

if TYPE_CHECKING:
    from kubectl_raykueue.sources.history import History


class FollowedSource(LiveSource):
    """Its watches outlast a failure of `states`, which can then be called again."""

    def __init__(self, flags: ConnectionFlags) -> None:
        super().__init__(flags, rediscovers=True)
        self._told = ""
        self._watches = Watches(self.api, trim_for_watch, self._tell, lambda *_: None)

    @property
    def staleness(self) -> str:
        """Why the last state may be out of date. It is empty while changes arrive."""
        return self._told if self._watches.is_stale else ""

    def states(self, *needs: Needs) -> Iterator[ClusterState]:
        return self._watches.states(needs)

    def _tell(self, notice: str) -> None:
        self._told = notice


class RecentSource(Source):
    """It answers from the lists of a followed state, and asks its source only for the rest.

    States and listings keep what they have worked out, so each thread needs a source of its own.
    """

    def __init__(self, source: Source, listings: Iterable[tuple[Read, Listing]]) -> None:
        super().__init__()
        self._source = source
        self._known = {read._replace(quiet=False): listing for read, listing in listings}
        self._copies: dict[Listing, Listing] = {}
        self.namespace, self.notices = source.namespace, source.notices

    def read(self, reads: Sequence[Read]) -> Iterable[Listing]:
        known = {read: self._covering(read) for read in reads}
        rest = [read for read, listing in known.items() if not listing]
        fetched = dict(zip(rest, self._source.read(rest), strict=True))
        return [self._own(known[read] or fetched[read]) for read in reads]

    def _covering(self, read: Read) -> Listing | None:
        read = read._replace(quiet=False)
        wider = self._known.get(read._replace(namespace=None))
        return self._known.get(read) or (wider if wider and not wider.hidden else None)

    def _own(self, listing: Listing) -> Listing:
        if listing not in self._copies:
            self._copies[listing] = _copy_of(listing)
        return self._copies[listing]

    def ask(self, heads: frozenset[Head]) -> RayAnswers:
        return self._source.ask(heads)

    def now(self) -> datetime:
        return self._source.now()

    def schemas(self, api_versions: Iterable[str]) -> dict[tuple[str, str], Obj]:
        return self._source.schemas(api_versions)

    def history(self) -> "History":
        return self._source.history()

    def allows(self, access: Access) -> bool:
        return self._source.allows(access)


def for_another_thread(state: ClusterState) -> ClusterState:
    """Return the same state, with what has been worked out so far, and no share in the rest."""
    listings = {read: _copy_of(listing) for read, listing in state.listings.items()}
    return replace(state, listings=listings, _derived={})


def _copy_of(listing: Listing) -> Listing:
    return replace(listing, _values=dict(listing._values))
