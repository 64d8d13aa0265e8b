"""The login proxy in front of a Ray dashboard: its sidecar, and the names of its resources."""

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from raykueue.k8s.faults import Fault, forbidden
from raykueue.k8s.objects import FieldPath, Obj, annotation, dig, kind_of, list_at, name_of, text_at
from raykueue.ray.kinds import cluster_spec, group_paths, head_path, ray_kind

# The release of Ray from which it has a login of its own.
TOKEN_LOGIN_SINCE = "2.52.0"

NAME_ANNOTATION = "raykueue.io/dashboard-name"
# It is on every pod of a cluster that has the proxy. A RayJob's or RayService's clusters get names
# that nobody can know beforehand, so only this lets a NetworkPolicy be there before their pods.
POD_LABEL = "raykueue.io/dashboard"
CONTAINER = "oauth-proxy"
PORT = 8443
COOKIE_KEY = "cookie_secret"
# The image that OpenShift AI's CodeFlare operator v1.16 ran.
DEFAULT_IMAGE = (
    "registry.redhat.io/openshift4/ose-oauth-proxy"
    "@sha256:1ea6a01bf3e63cdcf125c6064cbd4a4a270deaf0f157b3eabb78f60556840366"
)

EXPOSED = (
    "exposes the dashboard with no login, and whoever reaches it can run code; "
    f"remove it, or set authOptions.mode: token, which needs rayVersion {TOKEN_LOGIN_SINCE}"
)

_TLS_VOLUME = "oauth-proxy-tls"
_TOKEN_VOLUME = "oauth-proxy-token"
VOLUMES = (_TLS_VOLUME, _TOKEN_VOLUME)
# With the longest affix, `ray-dashboard-`, every name stays within 63 characters.
_LONGEST_STEM = 49


class ProxyNames(NamedTuple):
    stem: str
    account: str
    service: str
    route: str
    policy: str
    cookie_secret: str
    token_secret: str
    tls_secret: str


def proxy_names(kind: str, name: str) -> ProxyNames:
    # They follow from the kind and name alone, so an annotation can be checked and not trusted.
    stem = name
    if kind != "RayCluster" or len(name) > _LONGEST_STEM or "." in name:
        stem = with_digest(name.replace(".", "-"), f"{kind}/{name}", _LONGEST_STEM)
    return ProxyNames(
        stem=stem,
        account=f"{stem}-oauth-proxy",
        service=f"{stem}-oauth",
        route=f"ray-dashboard-{stem}",
        policy=f"{stem}-dashboard",
        cookie_secret=f"{stem}-oauth-cookie",
        token_secret=f"{stem}-oauth-token",
        tls_secret=f"{stem}-oauth-tls",
    )


def with_digest(readable: str, identity: str, longest: int) -> str:
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return f"{readable[: longest - len(digest) - 1].rstrip('-')}-{digest}"


def pod_path(obj: Obj) -> FieldPath:
    return (*head_path(obj), "template", "spec")


def has_proxy(obj: Obj) -> bool:
    containers = list_at(obj, *pod_path(obj), "containers")
    stamped = annotation(obj, NAME_ANNOTATION)
    return bool(stamped) and any(dig(container, "name") == CONTAINER for container in containers)


def pod_label_paths(obj: Obj) -> list[FieldPath]:
    return [(*group, "template", "metadata", "labels", POD_LABEL) for group in group_paths(obj)]


def has_pod_labels(obj: Obj) -> bool:
    stem = annotation(obj, NAME_ANNOTATION)
    return all(dig(obj, *path) == stem for path in pod_label_paths(obj))


def uses_token_auth(obj: Obj) -> bool:
    # KubeRay turns it on only for this explicit value.
    return bool(dig(cluster_spec(obj), "authOptions", "mode") == "token")


def dashboard_port(obj: Obj) -> int:
    port = text_at(obj, *head_path(obj), "rayStartParams", "dashboard-port")
    return int(port) if port.isdecimal() and len(port) <= 5 else 8265


def open_dashboard_faults(obj: Obj) -> Iterator[Fault]:
    """Yield the ways in which the object publishes a dashboard that has no login."""
    if has_proxy(obj) or uses_token_auth(obj):
        return
    for path in publishing_fields(obj):
        yield forbidden(path, f"this {EXPOSED}")


def publishing_fields(obj: Obj) -> list[FieldPath]:
    """Return the fields that have KubeRay publish the head's own ports outside the cluster."""
    head = head_path(obj)
    paths = [
        (*head, "enableIngress"),
        (*head, "serviceType"),
        (*head, "headService", "spec", "type"),
    ]
    return [path for path in paths if dig(obj, *path) in (True, "NodePort", "LoadBalancer")]


def sidecar(obj: Obj, namespace: str, image: str) -> Obj:
    names = proxy_names(kind_of(obj), name_of(obj))
    resource = ray_kind(obj).resource
    right = {"namespace": namespace, "resource": resource.plural, "verb": "update"}
    # The two flags take different types: OpenShift's own access review, and Kubernetes'.
    browser_right = {**right, "resourceAPIGroup": resource.group}
    token_right = {"/": {**right, "group": resource.group}}
    size = {"cpu": "100m", "memory": "128Mi"}
    return {
        "name": CONTAINER,
        "image": image,
        "args": [
            "--provider=openshift",
            f"--https-address=:{PORT}",
            "--http-address=",
            f"--upstream=http://localhost:{dashboard_port(obj)}",
            "--tls-cert=/etc/tls/private/tls.crt",
            "--tls-key=/etc/tls/private/tls.key",
            "--cookie-secret=$(COOKIE_SECRET)",
            # A browser's right is checked only at login, so a login must not last the default week.
            "--cookie-expire=8h",
            f"--openshift-service-account={names.account}",
            f"--openshift-sar={_compact(browser_right)}",
            f"--openshift-delegate-urls={_compact(token_right)}",
        ],
        "env": [
            {
                "name": "COOKIE_SECRET",
                "valueFrom": {"secretKeyRef": {"name": names.cookie_secret, "key": COOKIE_KEY}},
            }
        ],
        "ports": [{"name": CONTAINER, "containerPort": PORT, "protocol": "TCP"}],
        "resources": {"requests": size, "limits": size},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [
            {"name": _TLS_VOLUME, "mountPath": "/etc/tls/private", "readOnly": True},
            # The proxy reads its token from here, and Kubernetes leaves an existing mount alone.
            {
                "name": _TOKEN_VOLUME,
                "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
                "readOnly": True,
            },
        ],
    }


def sidecar_volumes(obj: Obj) -> list[Obj]:
    names = proxy_names(kind_of(obj), name_of(obj))
    return [
        {"name": _TLS_VOLUME, "secret": {"secretName": names.tls_secret}},
        {"name": _TOKEN_VOLUME, "secret": {"secretName": names.token_secret}},
    ]


def _compact(value: Obj) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)
