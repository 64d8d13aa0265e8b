"""Writes that bring one owner's resources into line, and touch nothing that is not ours."""

from collections.abc import Sequence
from typing import Any

from raykueue.client.api import Api
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    controller_of,
    describe,
    dig,
    label,
    name_of,
    namespace_of,
    uid_of,
)
from raykueue.logs import log
from raykueue_dashboard import desired
from raykueue_dashboard.desired import MANAGED_BY_LABEL, MANAGER, OWNER_UID_LABEL, Owner, Peers

MADE = (
    resources.NETWORK_POLICIES,
    resources.SERVICE_ACCOUNTS,
    resources.SECRETS,
    resources.SERVICES,
    resources.ROUTES,
    resources.CLUSTER_ROLE_BINDINGS,
)
_BY_KIND = {resource.kind: resource for resource in MADE}


class NameTaken(RaykueueError):
    def __init__(self, obj: Obj) -> None:
        super().__init__(f"{describe(obj)} exists, and was not made for this dashboard")
        # What a deleted namesake left behind, which the garbage collector will soon remove.
        self.is_leftover = label(obj, MANAGED_BY_LABEL) == MANAGER


def reconcile(api: Api, owner: Owner, clusters: Sequence[str], peers: Peers) -> bool:
    """Return whether anything was written.

    The head cannot start without the Secrets, so a failure before them leaves nothing open.
    """
    binding = desired.token_review_binding(owner)
    wrote = _keep(api, desired.closing_policy(owner.namespace))
    wrote |= _keep(api, desired.network_policy(owner, clusters, peers))
    try:
        wrote |= _keep(api, desired.service_account(owner))
    except NameTaken:
        # The right must never pass to an account that someone else made.
        if (granted := _read(api, binding)) and _is_ours(granted, binding):
            remove_binding(api, name_of(granted), uid_of(granted))
        raise
    wrote |= _keep(api, binding)
    wrote |= _keep(api, desired.token_secret(owner))
    cookie = api.get(resources.SECRETS, owner.namespace, owner.names.cookie_secret)
    wrote |= _write(api, desired.cookie_secret(owner, cookie), cookie)
    wrote |= _keep(api, desired.service(owner, clusters))
    return _keep(api, desired.route(owner)) or wrote


def remove_binding(api: Api, name: str, uid: str) -> None:
    path = api.path(resources.CLUSTER_ROLE_BINDINGS, None, name)
    try:
        api.client.send("DELETE", path, {"preconditions": {"uid": uid}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
    else:
        log("removed", kind=resources.CLUSTER_ROLE_BINDINGS.kind, name=name)


def _keep(api: Api, wanted: Obj) -> bool:
    return _write(api, wanted, _read(api, wanted))


def _read(api: Api, wanted: Obj) -> Obj | None:
    return api.get(_BY_KIND[wanted["kind"]], namespace_of(wanted), name_of(wanted))


def _write(api: Api, wanted: Obj, existing: Obj | None) -> bool:
    if existing:
        if not _is_ours(existing, wanted):
            raise NameTaken(existing)
        if _contains(existing, wanted):
            return False
        # So that the apply cannot land on a namesake that replaced it since the read.
        wanted = wanted | {"metadata": wanted["metadata"] | {"uid": uid_of(existing)}}
    applied = api.apply(_BY_KIND[wanted["kind"]], wanted, MANAGER)
    if dig(applied, "metadata", "resourceVersion") == dig(existing, "metadata", "resourceVersion"):
        return False
    log("updated" if existing else "created", object=describe(wanted))
    return True


def _is_ours(existing: Obj, wanted: Obj) -> bool:
    # Either mark will do, so that one which was edited away can be restored.
    uid = label(wanted, OWNER_UID_LABEL)
    by_reference = controller_of(existing).get("uid") == uid and any(
        dig(entry, "manager") == MANAGER
        for entry in dig(existing, "metadata", "managedFields") or ()
    )
    return by_reference or label(existing, OWNER_UID_LABEL) == uid


def _contains(existing: Any, wanted: Any) -> bool:
    """Return whether an apply can be skipped. Selectors and rules must match exactly."""
    if not (isinstance(wanted, dict) and isinstance(existing, dict)):
        return bool(existing == wanted)
    return all(
        existing.get(key) == value
        if key.lower().endswith("selector")
        else _contains(existing.get(key), value)
        for key, value in wanted.items()
    )
