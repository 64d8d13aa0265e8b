"""The monitor changes an object only if that is still as it was seen."""

from raykueue.client.api import Api
from raykueue.errors import ApiError
from raykueue.k8s.objects import Obj, text_at
from raykueue.k8s.resources import WORKLOADS
from raykueue.kueue.workloads import Workload, read_workload


def unchanged(api: Api, seen: Workload) -> Obj | None:
    """Return the Workload as it is stored, unless it has moved on since it was seen."""
    if not (stored := api.get(WORKLOADS, seen.namespace, seen.name)):
        return None
    now = read_workload(stored)
    is_same = (now.uid, now.state, now.admitted_at) == (seen.uid, seen.state, seen.admitted_at)
    return stored if is_same else None


def patch_as_read(api: Api, path: str, stored: Obj, patch: Obj) -> bool:
    """Merge the patch, and return False if the object has changed or gone since it was read."""
    version = {"resourceVersion": text_at(stored, "metadata", "resourceVersion")}
    guarded = patch | {"metadata": patch.get("metadata", {}) | version}
    try:
        api.client.send("PATCH", path, guarded, None, "application/merge-patch+json")
    except ApiError as error:
        if error.status in (404, 409):
            return False
        raise
    return True
