"""Writing objects straight to the API server, status included, and loading recordings."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

from raykueue.k8s import resources
from raykueue.k8s.objects import list_at, name_of, namespace_of, uid_of, version_of
from raykueue.text import timestamp
from tests.support.sandbox import crds

RECORDINGS = Path(__file__).parents[2] / "recordings"

_RESOURCES = {each.kind: each for each in (*resources.EVERY, *crds.KUEUE)}
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def path_of(plane, obj, named=True):
    name = name_of(obj) if named else ""
    return plane.api.path(_RESOURCES[obj["kind"]], namespace_of(obj), name, version_of(obj))


def create(plane, obj):
    created = plane.api.client.send("POST", path_of(plane, obj, named=False), obj)
    if obj.get("status") and obj["kind"] != "Namespace":
        return patch(plane, created, {"status": obj["status"]}, "/status")
    return created


def read(plane, obj):
    return plane.api.get(_RESOURCES[obj["kind"]], namespace_of(obj), name_of(obj))


def every(plane, resource, namespace=None, **query):
    return plane.api.list(resource, namespace, query, dict).items


def patch(plane, obj, change, subresource=""):
    path = path_of(plane, obj) + subresource
    return plane.api.client.send("PATCH", path, change, None, "application/merge-patch+json")


def delete(plane, obj):
    plane.api.client.send("DELETE", path_of(plane, obj), None)


def recording(name):
    return json.loads((RECORDINGS / name / "cluster.json").read_text())["items"]


def load_recording(plane, name, only=lambda obj: True):
    """The API server gives each object a new UID, so references to the old ones are rewritten."""
    new_uids = {}

    def owners_first(obj):
        is_owned = bool(obj["metadata"].get("ownerReferences"))
        return obj["kind"] != "Namespace", is_owned, obj["metadata"]["creationTimestamp"]

    for obj in sorted(filter(only, recording(name)), key=owners_first):
        fresh = json.loads(_UID.sub(lambda old: new_uids.get(old[0], old[0]), json.dumps(obj)))
        # Its creation time will be now, and nothing can have happened to it before that.
        for each in list_at(fresh, "status", "conditions"):
            each["lastTransitionTime"] = timestamp(datetime.now(UTC))
        # Nothing runs here that would remove a finalizer.
        for field in ("uid", "resourceVersion", "finalizers"):
            fresh["metadata"].pop(field, None)
        new_uids[uid_of(obj)] = uid_of(read(plane, fresh) or create(plane, fresh))
