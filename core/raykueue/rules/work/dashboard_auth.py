"""A rule for OpenShift, which puts a new Ray cluster's dashboard behind a login."""

import hashlib
from collections.abc import Iterator
from typing import Any

from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    annotation,
    dig,
    list_at,
    name_of,
    paths_in,
    text_at,
)
from raykueue.k8s.patches import APPEND, Edit
from raykueue.ray import proxy
from raykueue.ray.kinds import group_paths, has_ray_parent, head_path
from raykueue.ray.validation.kuberay import GENERATED_SUFFIX_LENGTH
from raykueue.rules.review import Change, Finding, Review, Rule

_ANNOTATION_PATH = ("metadata", "annotations", proxy.NAME_ANNOTATION)
# The API server's own alphabet and length limit for generated names.
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_LONGEST_PREFIX = 58
_ONLY_OURS = "remove it; only raykueue sets it"

# Each part of the proxy, with the list of the head's pod spec that holds it.
_Parts = list[tuple[str, Obj]]


def mutate(review: Review) -> Iterator[Change | Finding]:
    obj, old = review.obj, review.old
    if old is not None and proxy.has_proxy(old):
        if edits := _restoring(obj, old):
            yield Change(proxy.pod_path(obj), "keep the dashboard's login proxy", edits)
    elif _needs_proxy(review) and (edits := _injecting(review)):
        yield Change(proxy.pod_path(obj), "put the dashboard behind a login proxy", edits)
    elif old is None and has_ray_parent(obj) and proxy.has_proxy(obj):
        # Its parent may have been made without the label, and an edit to that would restart it.
        edits = _labelling(obj, annotation(obj, proxy.NAME_ANNOTATION))
        if edits:
            yield Change(proxy.pod_path(obj), "label the pods for their NetworkPolicy", edits)


def validate(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    if old is not None and proxy.has_proxy(old):
        stem = annotation(old, proxy.NAME_ANNOTATION)
        parts = _parts_in(old)
    elif _needs_proxy(review):
        stem = proxy.proxy_names(review.kind, name_of(obj)).stem
        # Any image passes: replicas differ during an upgrade, and mirrors rewrite it.
        image = text_at(_find(obj, "containers", proxy.CONTAINER)[1], "image")
        parts = _new_parts(obj, review.namespace, image)
    else:
        stem = annotation(obj, proxy.NAME_ANNOTATION)
        if old is not None and stem not in ("", annotation(old, proxy.NAME_ANNOTATION)):
            yield Finding("error", _ANNOTATION_PATH, _ONLY_OURS)
        return
    yield from _alterations(review, stem, parts)
    had = dict(_ways_around(old)) if old and proxy.has_proxy(old) else {}
    for path, message in _ways_around(obj):
        if path not in had:
            yield Finding("error", path, message)


def _needs_proxy(review: Review) -> bool:
    obj, old = review.obj, review.old
    is_new = old is None or dig(old, *head_path(old)) is None
    return (
        is_new
        and bool(list_at(obj, *proxy.pod_path(obj), "containers"))
        and not has_ray_parent(obj)
        and not proxy.uses_token_auth(obj)
        and review.facts.serves_routes()
    )


def _injecting(review: Review) -> list[Edit]:
    obj, edits = review.obj, []
    if not name_of(obj):
        prefix = text_at(obj, "metadata", "generateName")
        if not prefix:
            return []
        # The sidecar names Secrets after the object, so the name is needed now.
        name = prefix[:_LONGEST_PREFIX] + _suffix(review.nonce)
        edits.append(Edit(("metadata", "name"), name))
        obj = {**obj, "metadata": {**obj["metadata"], "name": name}}
    stem = proxy.proxy_names(review.kind, name_of(obj)).stem
    if annotation(obj, proxy.NAME_ANNOTATION) != stem:
        edits.append(Edit(_ANNOTATION_PATH, stem))
    for field, part in _new_parts(obj, review.namespace, review.settings.proxy_image):
        path, given = _find(obj, field, part["name"])
        is_ray_container = field == "containers" and path[-1] == 0
        if given != part and not is_ray_container:
            edits.append(Edit(path, part))
    return edits + _labelling(obj, stem)


def _labelling(obj: Obj, stem: str) -> list[Edit]:
    return [Edit(path, stem) for path in proxy.pod_label_paths(obj) if dig(obj, *path) != stem]


def _restoring(obj: Obj, old: Obj) -> list[Edit]:
    # `kubectl apply` replaces lists whole, so the user's own file drops what was injected.
    if not list_at(obj, *proxy.pod_path(obj), "containers"):
        return []
    edits = []
    if not annotation(obj, proxy.NAME_ANNOTATION):
        edits.append(Edit(_ANNOTATION_PATH, annotation(old, proxy.NAME_ANNOTATION)))
    for field, part in _parts_in(old):
        path, given = _find(obj, field, part["name"])
        if given is None:
            edits.append(Edit(path, part))
    if proxy.has_pod_labels(old):
        edits += _labelling(obj, annotation(old, proxy.NAME_ANNOTATION))
    return edits


def _alterations(review: Review, stem: str, parts: _Parts) -> Iterator[Finding]:
    obj = review.obj
    if not list_at(obj, *proxy.pod_path(obj), "containers"):
        return
    checks: list[tuple[FieldPath, Any, Any]] = [
        (_ANNOTATION_PATH, dig(obj, *_ANNOTATION_PATH), stem)
    ]
    checks += [(*_find(obj, field, part["name"]), part) for field, part in parts]
    old = review.old
    if old is None or not proxy.has_proxy(old) or proxy.has_pod_labels(old):
        checks += [(path, dig(obj, *path), stem) for path in proxy.pod_label_paths(obj)]
    elif proxy.has_pod_labels(obj):
        # The NetworkPolicy would go by the label, which the pods that already run do not have.
        yield Finding("error", proxy.pod_label_paths(obj)[0], _ONLY_OURS)
    if any(given is None for _, given, _ in checks):
        message = "raykueue's mutating webhook did not add the dashboard's login proxy; try again"
        yield Finding("error", proxy.pod_path(obj), message, backstop=True)
    for path, given, expected in checks:
        if given is not None and given != expected:
            message = (
                "this belongs to the dashboard's login proxy and cannot be changed; "
                "leave it out, and raykueue fills it in"
            )
            yield Finding("error", path, message, backstop=review.old is None)


def _ways_around(obj: Obj) -> Iterator[tuple[FieldPath, str]]:
    # Kubernetes always lets in a pod's own node, from which a NodePort's traffic can seem to come.
    for path in proxy.publishing_fields(obj):
        yield path, "remove it; it opens a way around the login, and a Route is made for you"
    if dig(obj, *(first := (*proxy.pod_path(obj), "containers", 0, "name"))) == proxy.CONTAINER:
        yield first, f"the first container must be Ray's, and cannot be called {proxy.CONTAINER}"
    for group in group_paths(obj):
        if dig(obj, *(host_network := (*group, "template", "spec", "hostNetwork"))) is True:
            message = "no NetworkPolicy holds there; remove it, or set authOptions.mode: token"
            yield host_network, message
        # KubeRay lays a group's own labels over those of its template.
        if dig(obj, *(override := (*group, "labels", proxy.POD_LABEL))) is not None:
            yield override, _ONLY_OURS
        for field in ("containers", "initContainers"):
            for container in paths_in(obj, (*group, "template", "spec", field)):
                if dig(obj, *container, "name") == proxy.CONTAINER:
                    continue
                for mount in paths_in(obj, (*container, "volumeMounts")):
                    if dig(obj, *mount, "name") in proxy.VOLUMES:
                        yield mount, "remove it; only the login proxy may mount this volume"


def _new_parts(obj: Obj, namespace: str, image: str) -> _Parts:
    volumes = [("volumes", volume) for volume in proxy.sidecar_volumes(obj)]
    return [("containers", proxy.sidecar(obj, namespace, image)), *volumes]


def _parts_in(obj: Obj) -> _Parts:
    wanted = [("containers", proxy.CONTAINER), *(("volumes", name) for name in proxy.VOLUMES)]
    return [(field, part) for field, name in wanted if (part := _find(obj, field, name)[1])]


def _find(obj: Obj, field: str, name: str) -> tuple[FieldPath, Obj | None]:
    """Return the path of the item of that name and the item, or where to add it and None."""
    at = (*proxy.pod_path(obj), field)
    for path in paths_in(obj, at):
        if dig(obj, *path, "name") == name:
            return path, dig(obj, *path)
    return (*at, APPEND), None


def _suffix(nonce: str) -> str:
    digest = hashlib.sha256(nonce.encode()).digest()[:GENERATED_SUFFIX_LENGTH]
    return "".join(_SUFFIX_ALPHABET[byte % len(_SUFFIX_ALPHABET)] for byte in digest)


RULE = Rule(
    "dashboard-auth", ("RayCluster", "RayJob", "RayService"), validate, mutate, default_mode="off"
)
