"""A ClusterState straight from objects, for tests of the pure core."""

from raykueue.k8s import resources
from raykueue.k8s.objects import NO_TIME, created_at
from raykueue.ray.runtime.report import RayAnswers
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read

KINDS = sorted({each.kind for each in resources.EVERY} | {"RayReport"})
NOW = "2026-01-01T01:00:00Z"


def state_of(objects):
    """A kind with no object was not read."""
    found = {Read(each): list(filter(each.holds, objects)) for each in resources.EVERY}
    reports = [obj for obj in objects if obj["kind"] == "RayReport"]
    return ClusterState(
        ray=RayAnswers(reports) if reports else None,
        listings={read: Listing(each) for read, each in found.items() if each},
        taken_at=max(created_at(obj) or NO_TIME for obj in objects),
    )
