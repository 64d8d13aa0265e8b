"""Sources, which turn what a command needs into a ClusterState before anything is decided."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from raykueue.errors import ApiError, NoHistory, RaykueueError
from raykueue.k8s.objects import NO_TIME, Obj
from raykueue.k8s.resources import Resource
from raykueue.ray.runtime.heads import Head
from raykueue.ray.runtime.report import RayAnswers
from raykueue.reads.needs import Needs, gather
from raykueue.reads.trimming import Trim, whole
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden, Listing, Read

if TYPE_CHECKING:
    from kubectl_raykueue.sources.history import History


class Access(NamedTuple):
    verb: str
    resource: Resource
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        what = "/".join(filter(None, [self.resource.full_name, self.subresource]))
        return f"{self.verb} {what}" + (f" in namespace {self.namespace}" if self.namespace else "")


class Source:
    """A source that by itself knows nothing, as with `--offline`."""

    # For a command that is given none.
    namespace = "default"
    notices: Sequence[str] = ()
    # What every state starts from.
    blank = ClusterState()

    def __init__(self) -> None:
        # What a cluster's objects pass through as they are read.
        self.trim: Trim = whole

    def read(self, reads: Sequence[Read]) -> Iterable[Listing]:
        return [Listing(hidden=Hidden.OFFLINE) for _ in reads]

    def ask(self, heads: frozenset[Head]) -> RayAnswers:
        return RayAnswers(is_partial=True)

    def now(self) -> datetime:
        return NO_TIME

    def dry_run(self, resource: Resource, obj: Obj) -> Obj | ApiError | None:
        """Return the API server's answer to creating the object, or None with no server."""
        return None

    def schemas(self, api_versions: Iterable[str]) -> dict[tuple[str, str], Obj]:
        """Return a live cluster's own schemas, by API version and kind."""
        return {}

    def user(self) -> str:
        raise RaykueueError("--mine needs a cluster, as a snapshot does not say who submitted what")

    def history(self) -> "History":
        raise NoHistory("the history is on the cluster, and is not in a snapshot or in files")

    def allows(self, access: Access) -> bool:
        """Return False only where the user is known to lack that right."""
        return True

    def has_missed_changes(self) -> bool:
        """Return whether a watch has a gap, as after the API server was away or restarted."""
        return False

    def states(self, *needs: Needs) -> Iterator[ClusterState]:
        """Yield a state, and if the source watches, another after each change."""
        yield self.state(*needs)

    def state(self, *needs: Needs) -> ClusterState:
        return gather(self.blank, needs, self.read, self.ask, self.now)
