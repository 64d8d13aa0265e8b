"""The watch on Ray objects and what was made for them, which decides whose turn it is."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from raykueue.client.api import Api
from raykueue.client.informer import Informer
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    annotation,
    controller_of,
    describe,
    is_deleting,
    kind_of,
    label,
    name_of,
    text_at,
    uid_of,
)
from raykueue.k8s.resources import Resource
from raykueue.logs import log
from raykueue.ray import proxy
from raykueue.ray.kinds import has_ray_parent
from raykueue.ray.operator import OPERATOR_NOT_FOUND, operator_namespaces
from raykueue_dashboard.desired import (
    CLOSING_POLICY,
    MANAGED_BY_LABEL,
    MANAGER,
    OWNER_UID_LABEL,
    Owner,
    Peers,
    read_owner,
)
from raykueue_dashboard.reconciler import MADE, NameTaken, reconcile, remove_binding

_RESYNC_SECONDS = 600
_RETRY_SECONDS = (1.0, 60.0)


class _Child(NamedTuple):
    name: str
    parent_uid: str


class _Made(NamedTuple):
    name: str
    uid: str
    owner_uid: str
    version: str


class _Plan(NamedTuple):
    """All that an owner's resources rest on. While it stays the same, they need no work."""

    owner: Owner
    clusters: tuple[str, ...]
    made: frozenset[_Made]
    closing_policy: _Made | None
    peers: Peers


class Controller:
    def __init__(self, api: Api, peers: Peers) -> None:
        self._api = api
        self._peers = peers
        self._changed = threading.Event()
        self._ray = [self._informer(resource, _read_ray) for resource in resources.QUEUEABLE]
        ours = f"{MANAGED_BY_LABEL}={MANAGER}"
        self._made = {resource: self._informer(resource, _read_made, ours) for resource in MADE}
        # Without a setting, the operator's namespace is learnt from the binding of its role.
        self._operators = (
            []
            if peers.kuberay_namespaces
            else [self._informer(resources.CLUSTER_ROLE_BINDINGS, operator_namespaces)]
        )
        self._found_namespaces: list[str] | None = None
        self._done: dict[str, _Plan] = {}
        # By owner: when to try again, the wait that led there, and what went wrong.
        self._retries: dict[str, tuple[float, float, str]] = {}

    def run(self) -> None:
        informers = [*self._ray, *self._made.values(), *self._operators]
        for informer in informers:
            informer.start()
        resync_at = 0.0
        while True:
            self._changed.wait(1)
            self._changed.clear()
            if time.monotonic() > resync_at:
                self._done = {}
                resync_at = time.monotonic() + _RESYNC_SECONDS
            # With a list missing, a live owner would look deleted.
            if all(informer.synced for informer in informers):
                self._pass()

    def _informer(
        self, resource: Resource, project: Callable[[Obj], Any], labels: str = ""
    ) -> Informer[Any]:
        return Informer(
            self._api,
            resource,
            project,
            query={"labelSelector": labels},
            on_change=lambda *_: self._changed.set(),
        )

    def _pass(self) -> None:
        # Read first: whatever was made has an owner that the Ray informers saw before it.
        bindings = self._made[resources.CLUSTER_ROLE_BINDINGS].values()
        plans = self._plans()
        for binding in bindings:
            if binding.owner_uid not in plans:
                try:
                    remove_binding(self._api, binding.name, binding.uid)
                except RaykueueError as error:
                    log("cannot remove a binding", "warning", name=binding.name, error=error)
        self._done = {uid: plan for uid, plan in self._done.items() if uid in plans}
        self._retries = {uid: retry for uid, retry in self._retries.items() if uid in plans}
        if self._made[resources.ROUTES].current:
            for uid, plan in plans.items():
                if self._done.get(uid) != plan:
                    self._attempt(plan)

    def _plans(self) -> dict[str, _Plan]:
        seen = [obj for informer in self._ray for obj in informer.values()]
        children: dict[str, list[str]] = {}
        made: dict[str, set[_Made]] = {}
        for child in seen:
            if isinstance(child, _Child):
                children.setdefault(child.parent_uid, []).append(child.name)
        for informer in self._made.values():
            for obj in informer.values():
                made.setdefault(obj.owner_uid, set()).add(obj)
        policies = self._made[resources.NETWORK_POLICIES]
        peers = self._current_peers()
        return {
            owner.uid: _Plan(
                owner,
                (owner.name,)
                if owner.kind == "RayCluster"
                else tuple(sorted(children.get(owner.uid, ()))),
                frozenset(made.get(owner.uid, ())),
                policies.get(owner.namespace, CLOSING_POLICY),
                peers,
            )
            for owner in seen
            if isinstance(owner, Owner)
        }

    def _current_peers(self) -> Peers:
        if self._peers.kuberay_namespaces:
            return self._peers
        bindings = (namespaces for informer in self._operators for namespaces in informer.values())
        namespaces = sorted(frozenset().union(*bindings))
        if namespaces != self._found_namespaces:
            self._found_namespaces = namespaces
            if namespaces:
                log("found the KubeRay operator", namespaces=namespaces)
            else:
                log("cannot find the KubeRay operator", "warning", message=OPERATOR_NOT_FOUND)
        return self._peers._replace(kuberay_namespaces=namespaces)

    def _attempt(self, plan: _Plan) -> None:
        owner = plan.owner
        due, waited, last_problem = self._retries.get(owner.uid, (0.0, 0.0, ""))
        if time.monotonic() < due or not self._still_wanted(owner):
            return
        try:
            wrote = reconcile(self._api, owner, plan.clusters, plan.peers)
        except RaykueueError as error:
            wait = min(max(2 * waited, _RETRY_SECONDS[0]), _RETRY_SECONDS[1])
            passing = (isinstance(error, NameTaken) and error.is_leftover) or (
                isinstance(error, ApiError) and error.status == 409
            )
            problem = "" if passing and wait < _RETRY_SECONDS[1] else str(error)
            if problem and problem != last_problem:
                log(
                    "cannot set up the dashboard",
                    "error",
                    namespace=owner.namespace,
                    name=owner.name,
                    error=error,
                )
            self._retries[owner.uid] = time.monotonic() + wait, wait, problem
        else:
            self._retries.pop(owner.uid, None)
            # What was just made could be deleted again before any plan has shown it.
            if not wrote:
                self._done[owner.uid] = plan

    def _still_wanted(self, owner: Owner) -> bool:
        # A long pass can outlast an owner, whose resources the garbage collector is removing.
        informer = next(informer for informer in self._ray if informer.resource.kind == owner.kind)
        return bool(informer.get(owner.namespace, owner.name) == owner)


def _read_ray(obj: Obj) -> Owner | _Child | None:
    if has_ray_parent(obj):
        return _Child(name_of(obj), text_at(controller_of(obj), "uid"))
    if is_deleting(obj) or not proxy.has_proxy(obj):
        return None
    # The annotation is user input. It counts only where it says what we would have said.
    if annotation(obj, proxy.NAME_ANNOTATION) != proxy.proxy_names(kind_of(obj), name_of(obj)).stem:
        log("ignored a dashboard name that raykueue did not give", "warning", object=describe(obj))
        return None
    return read_owner(obj)


def _read_made(obj: Obj) -> _Made:
    version = text_at(obj, "metadata", "resourceVersion")
    return _Made(name_of(obj), uid_of(obj), label(obj, OWNER_UID_LABEL), version)
