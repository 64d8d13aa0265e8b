"""The resources that one login proxy needs."""

import base64
import json
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, dig, kind_of, list_at, name_of, namespace_of, text_at, uid_of
from raykueue.k8s.resources import Resource
from raykueue.k8s.selectors import MAX_LABEL_VALUE, NAMESPACE_NAME_LABEL
from raykueue.ray import proxy
from raykueue.ray.kinds import group_paths
from raykueue.ray.pods import CLUSTER_LABEL, JOB_NAME_LABEL
from raykueue.ray.status import active_cluster_name

MANAGER = "raykueue-dashboard-controller"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
OWNER_UID_LABEL = "raykueue.io/owner-uid"
NO_OWNER = "none"
# Every other policy's name ends in `-dashboard`.
CLOSING_POLICY = "raykueue-dashboards-closed"

_METRICS_PORTS = (8080, 44217, 44227)
_SERVE_PORTS = (8000, 9000)


class Owner(NamedTuple):
    """The little that is kept of a top-level Ray object that has a proxy."""

    kind: str
    namespace: str
    name: str
    uid: str
    dashboard_port: int
    metrics_ports: tuple[int, ...]
    serve_ports: tuple[int, ...]
    active_cluster: str
    has_pod_labels: bool

    @property
    def names(self) -> proxy.ProxyNames:
        return proxy.proxy_names(self.kind, self.name)


class Peers(NamedTuple):
    """The namespaces from which some pods may reach a head without a login."""

    kuberay_namespaces: Sequence[str]
    monitoring_namespaces: Sequence[str]


def read_owner(obj: Obj) -> Owner:
    declared = [
        (text_at(port, "name"), port["containerPort"])
        for group in group_paths(obj)
        for port in list_at(obj, *group, "template", "spec", "containers", 0, "ports")
        if type(dig(port, "containerPort")) is int
    ]

    def ports(word: str, usual: Sequence[int]) -> tuple[int, ...]:
        named = {number for name, number in declared if word in name.split("-")}
        return tuple(sorted({*named, *usual} - {proxy.dashboard_port(obj)}))

    return Owner(
        kind_of(obj),
        namespace_of(obj),
        name_of(obj),
        uid_of(obj),
        proxy.dashboard_port(obj),
        ports("metrics", _METRICS_PORTS),
        ports("serve", _SERVE_PORTS if kind_of(obj) == "RayService" else ()),
        active_cluster_name(obj),
        proxy.has_pod_labels(obj),
    )


def closing_policy(namespace: str) -> Obj:
    """Return an ownerless policy that closes the pods that no owner's policy covers.

    When an owner is deleted, its policy goes at once, and its pods run on for their grace period.
    """
    labelled = {"matchExpressions": [{"key": proxy.POD_LABEL, "operator": "Exists"}]}
    policy = _labelled(NO_OWNER, resources.NETWORK_POLICIES, CLOSING_POLICY, namespace=namespace)
    return policy | {"spec": {"podSelector": labelled, "policyTypes": ["Ingress"], "ingress": None}}


def network_policy(owner: Owner, clusters: Sequence[str], peers: Peers) -> Obj:
    """Return a policy that covers workers too, whose dashboard agent also takes jobs."""
    if owner.kind != "RayCluster" and owner.has_pod_labels:
        own_pods = _selector(proxy.POD_LABEL, [owner.names.stem])
    else:
        own_pods = _selector(CLUSTER_LABEL, _or_placeholder(owner, clusters))
    callers: list[Obj] = []
    if peers.kuberay_namespaces:
        operator = {"matchLabels": {"app.kubernetes.io/component": "kuberay-operator"}}
        namespaces = _selector(NAMESPACE_NAME_LABEL, peers.kuberay_namespaces)
        callers.append({"namespaceSelector": namespaces, "podSelector": operator})
    if owner.kind == "RayJob":
        # Kubernetes gives every pod of a Job this label. KubeRay adds its own only from 1.7.
        callers.append({"podSelector": {"matchLabels": {JOB_NAME_LABEL: owner.name}}})
    rules: list[Obj] = [
        {"from": [{"podSelector": own_pods}]},
        {"ports": _tcp([proxy.PORT, *owner.serve_ports])},
    ]
    # A rule whose `from` is empty would let in everyone.
    if callers:
        rules.append({"from": callers, "ports": _tcp([owner.dashboard_port])})
    if peers.monitoring_namespaces:
        scrapers = {
            "namespaceSelector": _selector(NAMESPACE_NAME_LABEL, peers.monitoring_namespaces)
        }
        rules.append({"from": [scrapers], "ports": _tcp(owner.metrics_ports)})
    spec = {"podSelector": own_pods, "policyTypes": ["Ingress"], "ingress": rules}
    return _owned(owner, resources.NETWORK_POLICIES, owner.names.policy) | {"spec": spec}


def service_account(owner: Owner) -> Obj:
    reference = {
        "kind": "OAuthRedirectReference",
        "apiVersion": "v1",
        "reference": {"kind": "Route", "name": owner.names.route},
    }
    notes = {"serviceaccounts.openshift.io/oauth-redirectreference.first": json.dumps(reference)}
    return _owned(owner, resources.SERVICE_ACCOUNTS, owner.names.account, annotations=notes)


def token_secret(owner: Owner) -> Obj:
    # A pod can project only its own account's token, so the proxy's comes from a Secret.
    notes = {"kubernetes.io/service-account.name": owner.names.account}
    secret = _owned(owner, resources.SECRETS, owner.names.token_secret, annotations=notes)
    return secret | {"type": "kubernetes.io/service-account-token"}


def cookie_secret(owner: Owner, existing: Obj | None) -> Obj:
    value = text_at(existing, "data", proxy.COOKIE_KEY)
    value = value or base64.b64encode(secrets.token_urlsafe(32).encode()).decode()
    secret = _owned(owner, resources.SECRETS, owner.names.cookie_secret)
    return secret | {"data": {proxy.COOKIE_KEY: value}}


def service(owner: Owner, clusters: Sequence[str]) -> Obj:
    names = _or_placeholder(owner, clusters)
    cluster = owner.active_cluster if owner.active_cluster in names else names[0]
    notes = {"service.beta.openshift.io/serving-cert-secret-name": owner.names.tls_secret}
    spec = {
        "selector": {CLUSTER_LABEL: cluster, "ray.io/node-type": "head"},
        "ports": [
            {"name": proxy.CONTAINER, "port": 443, "targetPort": proxy.CONTAINER, "protocol": "TCP"}
        ],
    }
    return _owned(owner, resources.SERVICES, owner.names.service, annotations=notes) | {
        "spec": spec
    }


def route(owner: Owner) -> Obj:
    spec: Obj = {
        "to": {"kind": "Service", "name": owner.names.service},
        "port": {"targetPort": proxy.CONTAINER},
        "tls": {"termination": "reencrypt", "insecureEdgeTerminationPolicy": "Redirect"},
    }
    # OpenShift would make this the first label of the host, and then reject the Route.
    if len(host := f"{owner.names.route}-{owner.namespace}") > MAX_LABEL_VALUE:
        identity = f"{owner.namespace}/{owner.names.route}"
        spec["subdomain"] = proxy.with_digest(host, identity, MAX_LABEL_VALUE)
    return _owned(owner, resources.ROUTES, owner.names.route) | {"spec": spec}


def token_review_binding(owner: Owner) -> Obj:
    # No Ray object can own a cluster-scoped binding, so the controller sweeps it up itself.
    group = resources.CLUSTER_ROLE_BINDINGS.group
    name = f"raykueue-dashboard:{owner.namespace}:{owner.names.stem}"
    return _labelled(owner.uid, resources.CLUSTER_ROLE_BINDINGS, name) | {
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "system:auth-delegator"},
        "subjects": [
            {"kind": "ServiceAccount", "namespace": owner.namespace, "name": owner.names.account}
        ],
    }


def _owned(owner: Owner, resource: Resource, name: str, **metadata: object) -> Obj:
    reference = {
        "apiVersion": f"{resources.RAY_GROUP}/v1",
        "kind": owner.kind,
        "name": owner.name,
        "uid": owner.uid,
        "controller": True,
    }
    metadata |= {"namespace": owner.namespace, "ownerReferences": [reference]}
    return _labelled(owner.uid, resource, name, **metadata)


def _labelled(owner_uid: str, resource: Resource, name: str, **metadata: object) -> Obj:
    metadata |= {"name": name, "labels": {MANAGED_BY_LABEL: MANAGER, OWNER_UID_LABEL: owner_uid}}
    return {"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata}


def _or_placeholder(owner: Owner, clusters: Sequence[str]) -> list[str]:
    # No cluster's name has a dot, so until there is a cluster this selects nothing.
    return sorted(clusters) or [f"none.{owner.uid}"]


def _selector(key: str, values: Sequence[str]) -> Obj:
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def _tcp(ports: Sequence[int]) -> list[Obj]:
    return [{"protocol": "TCP", "port": port} for port in ports]
