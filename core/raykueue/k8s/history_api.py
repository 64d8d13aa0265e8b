"""The names of the aggregated API, which the webhook passes on and the monitor answers."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import HISTORY, HISTORY_GROUP, WORK_RECORDS, Resource

T = TypeVar("T")

API_VERSION = f"{HISTORY_GROUP}/v1"
API_SERVICE = f"v1.{HISTORY_GROUP}"
ROOT = f"/apis/{API_VERSION}"
# The webhook tells the monitor in this header whom the API server has vouched for.
READER_HEADER = "x-raykueue-reader"

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    429: "TooManyRequests",
    503: "ServiceUnavailable",
}


class User(Struct, frozen=True):
    """A user, in the fields of a SubjectAccessReview."""

    user: str
    groups: Sequence[str] = ()
    uid: str = ""
    extra: Mapping[str, Sequence[str]] = {}


def discovery() -> Obj:
    """Return the list of resources. With no `delete` or `watch`, controllers leave them alone."""
    verbs = {resource.plural: ["list"] for resource in HISTORY}
    verbs |= {WORK_RECORDS.plural: ["get", "list"], f"{WORK_RECORDS.plural}/log": ["get"]}
    kinds = {resource.plural: resource.kind for resource in HISTORY}
    listed = [
        {"name": name, "singularName": "", "kind": kinds[name.partition("/")[0]]}
        | {"namespaced": True, "verbs": allowed}
        for name, allowed in verbs.items()
    ]
    named = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": API_VERSION}
    return named | {"resources": listed}


def failure(code: int, message: str) -> Obj:
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return status | {"code": code, "reason": _REASONS.get(code, ""), "message": message}


def item_of(resource: Resource, namespace: str, name: str, status: object) -> Obj:
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": API_VERSION,
        "kind": resource.kind,
        "metadata": metadata,
        "status": status,
    }


def status_in(item: Obj, shape: type[T]) -> T:
    try:
        return msgspec.convert(item.get("status"), shape)
    except msgspec.ValidationError as error:
        raise RaykueueError(f"cannot read a {item.get('kind')} of the monitor's: {error}") from None
