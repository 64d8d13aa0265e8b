"""From what a command needs to a ClusterState. Reading ends here, before deciding begins."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from raykueue.errors import ApiError
from raykueue.objects import NO_TIME, Obj
from raykueue.resources import Resource
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden, Listing, Read

Needs = Callable[[ClusterState], Iterable[Read]]


class Source:
    """By itself, a source that knows nothing, as with `--offline`."""

    # For a command that is given none.
    namespace = "default"
    notices: Sequence[str] = ()

    def read(self, reads: Sequence[Read]) -> Iterable[Listing]:
        return [Listing(hidden=Hidden.OFFLINE) for _ in reads]

    def now(self) -> datetime:
        return NO_TIME

    def dry_run(self, resource: Resource, obj: Obj) -> Obj | ApiError | None:
        """What the API server makes of creating it. None where there is no server."""
        return None

    def wait_for_change(self) -> None:
        """Only a source that watches has any."""

    def state(self, *needs: Needs) -> ClusterState:
        """Each round fetches what the one before showed to be needed."""
        listings: dict[Read, Listing] = {}
        while True:
            state = ClusterState(listings=listings, taken_at=self.now())
            wanted = dict.fromkeys(read for need in needs for read in need(state))
            if not (reads := [read for read in wanted if read not in listings]):
                return state
            listings = listings | dict(zip(reads, self.read(reads), strict=True))
