"""A ClusterState straight from objects, for tests of the pure core."""

from raykueue import resources
from raykueue.objects import NO_TIME, created_at
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read

_RESOURCES = [each for each in vars(resources).values() if isinstance(each, resources.Resource)]
KINDS = sorted({each.kind for each in _RESOURCES})
NOW = "2026-01-01T01:00:00Z"


def state_of(objects):
    """A kind with no object was not read."""
    found = {Read(each): list(filter(each.holds, objects)) for each in _RESOURCES}
    return ClusterState(
        listings={read: Listing(each) for read, each in found.items() if each},
        taken_at=max(created_at(obj) or NO_TIME for obj in objects),
    )
