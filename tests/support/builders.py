"""Small objects for tests. Keyword arguments go into the spec unless they are named otherwise."""

import json
import uuid

QUEUE = "kueue.x-k8s.io/queue-name"
DEFAULT = "kueue.x-k8s.io/default-queue"
PRIORITY = "kueue.x-k8s.io/priority-class"
GPU = "nvidia.com/gpu"
KUEUE = "kueue.x-k8s.io/v1beta2"
RAY_KINDS = ["RayCluster", "RayJob", "RayService"]


def make(api_version, kind, name, namespace=None, labels=None, annotations=None, **body):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def namespace(name, **options):
    return make("v1", "Namespace", name, **options)


def pod_template(requests=None, labels=None, **spec):
    requests = {"cpu": "1"} if requests is None else requests
    container = {"name": "ray", "image": "rayproject/ray", "resources": {"requests": requests}}
    metadata = {"metadata": {"labels": labels}} if labels else {}
    return {**metadata, "spec": {"containers": [container], **spec}}


def group(name="workers", replicas=1, template=None, **fields):
    return {
        "groupName": name,
        "replicas": replicas,
        "minReplicas": 0,
        "maxReplicas": 100,
        "rayStartParams": {},
        "template": template or pod_template(),
        **fields,
    }


def ray(
    kind="RayCluster",
    name="work",
    namespace="team",
    queue=None,
    head=None,
    groups=(),
    cluster=None,
    labels=None,
    annotations=None,
    version="v1",
    **spec,
):
    own = {"headGroupSpec": {"rayStartParams": {}, "template": head or pod_template()}}
    own |= {"workerGroupSpecs": list(groups)} if groups else {}
    own |= cluster or {}
    job = {"entrypoint": "true", "shutdownAfterJobFinishes": True, "rayClusterSpec": own}
    spec = {
        "RayCluster": own | spec,
        "RayJob": job | spec,
        "RayService": {"rayClusterConfig": own} | spec,
        "RayCronJob": {"schedule": "0 * * * *", "jobTemplate": job | spec},
    }[kind]
    labels = (labels or {}) | ({} if queue is None else {QUEUE: queue})
    return make(f"ray.io/{version}", kind, name, namespace, labels, annotations, spec=spec)


def borrowing_job(name="work", namespace="team"):
    spec = {"entrypoint": "true", "clusterSelector": {"ray.io/cluster": "shared"}}
    return make("ray.io/v1", "RayJob", name, namespace, spec=spec)


def cluster_spec(obj):
    spec = obj["spec"].get("jobTemplate", obj["spec"])
    return spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec


def head_pod(obj):
    return cluster_spec(obj)["headGroupSpec"]["template"]["spec"]


def with_metadata(obj, **fields):
    return obj | {"metadata": obj["metadata"] | fields}


def generated(obj, prefix="work-"):
    obj = with_metadata(obj, generateName=prefix)
    obj["metadata"].pop("name", None)
    return obj


def owned_by(obj, owner):
    """An owner that is not from a cluster is given a UID here."""
    uid = owner["metadata"].setdefault("uid", str(uuid.uuid4()))
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "uid": uid}
    reference |= {"name": owner["metadata"]["name"], "controller": True}
    return with_metadata(obj, ownerReferences=[reference])


def queue_label(obj):
    return obj["metadata"].get("labels", {}).get(QUEUE)


def local_queue(name="main", namespace="team", cluster_queue="cq", default=None, api=KUEUE, **spec):
    annotations = {DEFAULT: default} if default else None
    spec = {"clusterQueue": cluster_queue, **spec}
    return make(api, "LocalQueue", name, namespace, annotations=annotations, spec=spec)


def resource_group(**flavors):
    """Each flavor maps a resource to its nominal quota, or to all of its fields."""
    return {
        "coveredResources": list(next(iter(flavors.values()))),
        "flavors": [
            {
                "name": flavor,
                "resources": [
                    {
                        "name": name,
                        **(quota if isinstance(quota, dict) else {"nominalQuota": quota}),
                    }
                    for name, quota in quotas.items()
                ],
            }
            for flavor, quotas in flavors.items()
        ],
    }


def _holder_spec(parent_field, parent, weight, groups):
    return {
        **({parent_field: parent} if parent else {}),
        **({} if weight is None else {"fairSharing": {"weight": weight}}),
        **({"resourceGroups": list(groups)} if groups else {}),
    }


def cohort(name, parent=None, weight=None, groups=(), annotations=None, api=KUEUE):
    spec = _holder_spec(
        "parent" if api.endswith("alpha1") else "parentName", parent, weight, groups
    )
    return make(api, "Cohort", name, annotations=annotations, spec=spec)


def cluster_queue(name="cq", parent=None, weight=None, groups=(), used=None, api=KUEUE, **spec):
    """`used` maps a flavor to the amount of each resource."""
    spec = _holder_spec("cohortName" if api == KUEUE else "cohort", parent, weight, groups) | spec
    obj = make(api, "ClusterQueue", name, spec={"namespaceSelector": {}} | spec)
    if used:
        reserved = [
            {"name": flavor, "resources": [{"name": k, "total": v} for k, v in totals.items()]}
            for flavor, totals in used.items()
        ]
        obj["status"] = {"flavorsReservation": reserved}
    return obj


def flavor(name="standard", **spec):
    return make(KUEUE, "ResourceFlavor", name, spec=spec)


def condition(kind, status="True", reason="Test", message="", at="2026-01-01T00:00:00Z"):
    return {
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": at,
    }


def admitted(cluster_queue="cq", at="2026-01-01T00:00:00Z", usage=None):
    usage = usage or {"cpu": "1"}
    assignment = {"name": "head", "count": 1, "resourceUsage": usage}
    assignment["flavors"] = dict.fromkeys(usage, "standard")
    return {
        "admission": {"clusterQueue": cluster_queue, "podSetAssignments": [assignment]},
        "conditions": [condition("QuotaReserved", at=at), condition("Admitted", at=at)],
    }


def workload(owner, name=None, queue="main", status=None, requests=None, count=1, **spec):
    metadata = owner["metadata"]
    pod_sets = [{"name": "head", "count": count, "template": pod_template(requests)}]
    spec = {"queueName": queue, "podSets": pod_sets, **spec}
    name = name or f"{owner['kind'].lower()}-{metadata['name']}"
    obj = owned_by(make(KUEUE, "Workload", name, metadata["namespace"], spec=spec), owner)
    return obj | ({"status": status} if status else {})


def kueue_config(**settings):
    frameworks = ["ray.io/raycluster", "ray.io/rayjob", "ray.io/rayservice"]
    config = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    config |= {"integrations": {"frameworks": frameworks}, **settings}
    data = {"controller_manager_config.yaml": json.dumps(config)}
    return make("v1", "ConfigMap", "kueue-manager-config", "kueue-system", data=data)


def admission_review(obj, uid="uid"):
    group, _, version = obj["apiVersion"].partition("/")
    request = {
        "uid": uid,
        "kind": {"group": group, "version": version, "kind": obj["kind"]},
        "namespace": obj["metadata"].get("namespace", ""),
        "operation": "CREATE",
        "userInfo": {"username": "someone"},
        "object": obj,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def kueue_deployment(image, name="kueue", namespace="kueue-system", args=()):
    """As Kueue's chart makes it, with `name` for the release's full name."""
    labels = {"control-plane": "controller-manager"}
    pod = {
        "containers": [{"name": "manager", "image": image, "args": list(args)}],
        "volumes": [{"name": "config", "configMap": {"name": f"{name}-manager-config"}}],
    }
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    status = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)
    return make(
        "apps/v1",
        "Deployment",
        f"{name}-controller-manager",
        namespace,
        labels,
        spec=spec,
        status=status,
    )


def job(
    name="etl",
    namespace="team",
    queue="main",
    template=None,
    count=1,
    labels=None,
    annotations=None,
):
    template = template or pod_template()
    template = template | {"spec": template["spec"] | {"restartPolicy": "Never"}}
    spec = {"suspend": True, "parallelism": count, "template": template}
    return make(
        "batch/v1", "Job", name, namespace, (labels or {}) | {QUEUE: queue}, annotations, spec=spec
    )


def node(name, allocatable, labels=None, **spec):
    status = {"allocatable": {"pods": 110, **allocatable}, "conditions": [condition("Ready")]}
    return make("v1", "Node", name, labels=labels, spec=spec, status=status)


def event(about, reason, message, kind="Warning", at="2026-01-01T00:10:00Z"):
    metadata = about["metadata"]
    involved = {key: metadata[key] for key in ("name", "namespace", "uid") if key in metadata}
    body = {"reason": reason, "message": message, "type": kind, "lastTimestamp": at}
    body["involvedObject"] = involved | {"kind": about["kind"]}
    return make("v1", "Event", f"{metadata['name']}.{uuid.uuid4()}", metadata["namespace"], **body)


def ray_pod(cluster, name, group="workers", requests=None, status=None, **spec):
    """Without `status`, it is running."""
    labels = {"ray.io/cluster": cluster["metadata"]["name"], "ray.io/group": group}
    status = status or {"phase": "Running", "conditions": [condition("Ready")]}
    body = pod_template(requests, **spec) | {"status": status}
    return make("v1", "Pod", name, cluster["metadata"]["namespace"], labels, **body)
