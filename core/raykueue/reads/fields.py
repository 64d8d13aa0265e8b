"""The fields that answers rest on, for each kind.

`shapes.py` explains the notation.

A watch and a snapshot keep these and no others. So an answer that comes to read another field has
to add it here, and a field that a later KubeRay adds is dropped until someone does.
"""

from contextlib import suppress
from typing import Any

import orjson
import yaml

from raykueue.k8s import installation
from raykueue.k8s.objects import FACTS, LAST_APPLIED, Obj, text_at
from raykueue.kinds.job import INDEX_LABEL
from raykueue.kinds.registry import OTHER_ADAPTERS
from raykueue.kueue import labels, topologies
from raykueue.kueue.config import CONFIG_KEY
from raykueue.kueue.features import gates_in
from raykueue.kueue.messages import is_kueues_condition, is_kueues_event
from raykueue.ray.proxy import NAME_ANNOTATION
from raykueue.ray.runtime.logical_resources import OWN_COMMAND_ANNOTATION, RAY_START, VARIABLES
from raykueue.reads.shapes import ANY_KEY, VALUE, Message, Named, Shape, cut_to, values
from raykueue.state.releases import VERSION_LABEL

_TEXTS = {ANY_KEY: VALUE}
_REQUIREMENTS = [values("key operator") | {"values": [VALUE]}]
_SELECTOR = {"matchLabels": _TEXTS, "matchExpressions": _REQUIREMENTS}
_TAINTS = [values("key value effect")]
_TOLERATIONS = [values("key operator value effect tolerationSeconds")]


def _object(*annotations: str, labels: Shape = _TEXTS, **parts: Shape) -> dict[str, Shape]:
    metadata = {
        **values("name namespace uid generation creationTimestamp deletionTimestamp"),
        "labels": labels,
        "ownerReferences": [values("apiVersion kind name uid controller")],
        "finalizers": [VALUE],
    }
    if annotations:
        metadata["annotations"] = dict.fromkeys(annotations, VALUE)
    return {**values("apiVersion kind"), "metadata": metadata, **parts}


def _conditions(message: Shape) -> Shape:
    fields = values("type status reason lastTransitionTime observedGeneration")
    return [fields | {"message": message}]


def _only_that_it_is_set(value: Any) -> str:
    return "set" if value else ""


# Pods, and the templates that they are made from.

_RESOURCES = {"requests": _TEXTS, "limits": _TEXTS}
_CONTAINERS = [values("name image restartPolicy") | {"resources": _RESOURCES}]
_NODE_TERMS = [{"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}]
_POD_SPEC = {
    **values("runtimeClassName priorityClassName"),
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "resources": _RESOURCES,
    "overhead": _TEXTS,
    "resourceClaims": [values("name resourceClaimName resourceClaimTemplateName")],
    "nodeSelector": _TEXTS,
    "tolerations": _TOLERATIONS,
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": _NODE_TERMS}
        }
    },
}
_TOPOLOGY_ANNOTATIONS = dict.fromkeys(topologies.ANNOTATIONS.values(), VALUE)
_TEMPLATE = {
    "metadata": {"labels": _TEXTS, "annotations": _TOPOLOGY_ANNOTATIONS},
    "spec": _POD_SPEC,
}
_CONTAINER_STATE = {
    "waiting": {"reason": VALUE, "message": Message()},
    "running": values("startedAt"),
    "terminated": values("reason exitCode finishedAt") | {"message": Message()},
}
_CONTAINER_STATUSES = [
    values("name image ready restartCount")
    | {"state": _CONTAINER_STATE, "lastState": _CONTAINER_STATE}
]
_POD_LABELS = values(
    "ray.io/cluster ray.io/group ray.io/node-type ray.io/originated-from-crd "
    "ray.io/originated-from-cr-name pod-template-hash"
) | dict.fromkeys(
    (
        *(adapter.pod_label for adapter in OTHER_ADAPTERS if adapter.pod_label),
        INDEX_LABEL,
        labels.POD_SET_LABEL,
        labels.MANAGED_LABEL,
        labels.QUEUE_LABEL,
        labels.PRIORITY_CLASS_LABEL,
        labels.MAX_EXECUTION_LABEL,
        labels.MULTIKUEUE_ORIGIN_LABEL,
    ),
    VALUE,
)
# Those of any kind of work.
_WORK_ANNOTATIONS = (
    labels.ELASTIC_ANNOTATION,
    labels.ADMISSION_GATES_ANNOTATION,
    labels.WAIVER_ANNOTATION,
    labels.PREBUILT_KEY,
    labels.UNJUDGED_ANNOTATION,
    # A snapshot leaves this one out.
    labels.SUBMITTER_ANNOTATION,
)
_POD = _object(
    *_WORK_ANNOTATIONS,
    labels.WORKLOAD_ANNOTATION,
    labels.POD_GROUP_KEY,
    labels.GROUP_SIZE_ANNOTATION,
    labels.FAST_ADMISSION_ANNOTATION,
    labels.SERVING_ANNOTATION,
    labels.RETRIABLE_ANNOTATION,
    *_TOPOLOGY_ANNOTATIONS,
    labels=_POD_LABELS,
    spec=_POD_SPEC | {"nodeName": VALUE, "schedulingGates": [values("name")]},
    status={
        **values("phase reason podIP"),
        "message": Message(),
        "conditions": _conditions(
            Message(lambda condition: condition.get("type") == "PodScheduled")
        ),
        "containerStatuses": _CONTAINER_STATUSES,
        "initContainerStatuses": _CONTAINER_STATUSES,
    },
)
_CONTAINER_SIZES = [{"resources": _RESOURCES, "restartPolicy": VALUE}]
# Of a pod that is no part of the work in question, only its owner and its size matter.
OTHER_POD = _POD | {
    "spec": {
        "nodeName": VALUE,
        "containers": _CONTAINER_SIZES,
        "initContainers": _CONTAINER_SIZES,
        "resources": _RESOURCES,
        "overhead": _TEXTS,
    },
    "status": values("phase"),
}

# Ray's kinds.


def _only_that_it_starts_ray(words: Any) -> list[str] | None:
    return [RAY_START] if RAY_START in str(words) else None


_COMMAND = dict.fromkeys(("command", "args"), _only_that_it_starts_ray)
_WHAT_RAY_SEES = {"env": Named(VARIABLES), "securityContext": values("privileged")}
_RAY_POD_SPEC = _POD_SPEC | {
    "containers": [_CONTAINERS[0] | _COMMAND | _WHAT_RAY_SEES],
    "terminationGracePeriodSeconds": VALUE,
}
_GROUP = {
    "template": _TEMPLATE | {"spec": _RAY_POD_SPEC},
    "labels": _TEXTS,
    "resources": _TEXTS,
    "rayStartParams": values("dashboard-port num-cpus num-gpus memory resources")
    | dict.fromkeys(("labels", "labels-file"), _only_that_it_is_set),
}
_CLUSTER_SPEC = {
    **values("suspend managedBy rayVersion enableInTreeAutoscaling"),
    "autoscalerOptions": {"resources": _RESOURCES},
    "gcsFaultToleranceOptions": {},
    "authOptions": values("mode"),
    "networkPolicy": {"workerGroups": [values("groupName")]},
    "headGroupSpec": {
        **_GROUP,
        **values("enableIngress serviceType"),
        "headService": {"metadata": values("name"), "spec": values("type")},
    },
    "workerGroupSpecs": [
        _GROUP | values("groupName replicas minReplicas maxReplicas numOfHosts suspend")
    ],
}
_JOB_SPEC = {
    **values("suspend managedBy submissionMode activeDeadlineSeconds backoffLimit"),
    **values("preRunningDeadlineSeconds shutdownAfterJobFinishes ttlSecondsAfterFinished"),
    **values("entrypointNumCpus entrypointNumGpus entrypointResources"),
    "jobId": _only_that_it_is_set,
    "clusterSelector": _TEXTS,
    "rayClusterSpec": _CLUSTER_SPEC,
    "submitterPodTemplate": _TEMPLATE,
}
_WORKER_COUNTS = values("readyWorkerReplicas availableWorkerReplicas desiredWorkerReplicas")
_SERVE_APPLICATION = {
    "status": VALUE,
    "message": Message(),
    "serveDeploymentStatuses": {ANY_KEY: {"message": Message()}},
}
_SERVICE_SIDE = {
    "rayClusterName": VALUE,
    "rayClusterStatus": _WORKER_COUNTS,
    "applicationStatuses": {ANY_KEY: _SERVE_APPLICATION},
}
_RAY_ANNOTATIONS = *_WORK_ANNOTATIONS, NAME_ANNOTATION, "ray.io/ft-enabled", OWN_COMMAND_ANNOTATION
_SHAPES = [{"resources": _TEXTS, "count": VALUE, "actor": Message(), "labels": _TEXTS}]
_RAY = {
    "RayCluster": _object(
        *_RAY_ANNOTATIONS,
        installation.KEEP_UNTIL_ANNOTATION,
        installation.RESUME_ANNOTATION,
        spec=_CLUSTER_SPEC,
        status={
            **_WORKER_COUNTS,
            "state": VALUE,
            "reason": Message(),
            "head": values("podName serviceName"),
            "conditions": _conditions(Message()),
        },
    ),
    "RayJob": _object(
        *_RAY_ANNOTATIONS,
        spec=_JOB_SPEC,
        status={
            **values(
                "jobDeploymentStatus jobStatus reason startTime endTime failed rayClusterName"
            ),
            "rayJobInfo": values("startTime endTime"),
            # Its owner may have chosen it.
            "jobId": Message(),
            "message": Message(),
            "rayClusterStatus": _WORKER_COUNTS,
        },
    ),
    "RayService": _object(
        *_RAY_ANNOTATIONS,
        spec=values("suspend managedBy")
        | {"rayClusterConfig": _CLUSTER_SPEC, "upgradeStrategy": values("type")},
        status={
            **values("serviceStatus observedGeneration"),
            "conditions": _conditions(Message()),
            "activeServiceStatus": _SERVICE_SIDE,
            "pendingServiceStatus": _SERVICE_SIDE,
        },
    ),
    "RayCronJob": _object(
        labels.WAIVER_ANNOTATION, spec={"suspend": VALUE, "jobTemplate": _JOB_SPEC}
    ),
    "RayReport": _object(
        labels={},
        **values("askedAt failure idleSince lastActivity alive liveJobs stalledSince"),
        **values("statusWritten statusChangedAt unsampled"),
        nodeStats=[
            values("hostname ip clock changedAt cpu memory memoryTotal logicalGpus")
            | {"gpus": [values("index utilization memory memoryTotal")]}
        ],
        selectiveDemands=_SHAPES,
        usage={ANY_KEY: values("used total")},
        nodes=_SHAPES,
        demands=_SHAPES,
        placementGroups=[{"strategy": VALUE, "bundles": _SHAPES}],
    ),
}

# Kueue's kinds, in each of their versions.

_TOPOLOGY_REQUEST = {
    **values("required preferred unconstrained podSetGroupName"),
    **values("podSetSliceRequiredTopology podSetSliceSize"),
    "podsetSliceRequiredTopologyConstraints": [values("topology size")],
}
_TOPOLOGY_ASSIGNMENT = {
    "domains": [{"values": [VALUE], "count": VALUE}],
    "slices": [
        {
            "podCounts": {"universal": VALUE, "individual": [VALUE]},
            "valuesPerLevel": [
                {"universal": VALUE, "individual": values("prefix suffix") | {"roots": [VALUE]}}
            ],
        }
    ],
}
_POD_SET_ASSIGNMENT = {
    **values("name count delayedTopologyRequest"),
    "flavors": _TEXTS,
    "resourceUsage": _TEXTS,
    "topologyAssignment": _TOPOLOGY_ASSIGNMENT,
}
_WORKLOAD = _object(
    labels.ELASTIC_ANNOTATION,
    labels.REPLACES_ANNOTATION,
    labels.ADMISSION_GATES_ANNOTATION,
    labels.RECLAIMED_ANNOTATION,
    labels.STOPS_AT_ANNOTATION,
    labels.LIMIT_REACHED_ANNOTATION,
    labels={},
    spec={
        **values("queueName active priority maximumExecutionTimeSeconds"),
        **values("priorityClassName priorityClassSource"),
        "priorityClassRef": values("kind name"),
        "podSets": [
            {
                **values("name count minCount"),
                "topologyRequest": _TOPOLOGY_REQUEST,
                "template": {"spec": _POD_SPEC},
            }
        ],
    },
    status={
        **values("accumulatedPastExecutionTimeSeconds accumulatedPastExexcutionTimeSeconds"),
        "clusterName": VALUE,
        "nominatedClusterNames": [VALUE],
        "unhealthyNodes": [values("name")],
        "conditions": _conditions(Message(is_kueues_condition)),
        "admission": {"clusterQueue": VALUE, "podSetAssignments": [_POD_SET_ASSIGNMENT]},
        "admissionChecks": [values("name state message")],
        "requeueState": values("count requeueAt"),
        "reclaimablePods": [values("name count")],
        "resourceRequests": [{"name": VALUE, "resources": _TEXTS}],
        "schedulingStats": {"evictions": [values("reason underlyingCause count")]},
    },
    **{FACTS: {"stuck": values("cause verdict")}},
)
_QUOTAS = [values("name nominalQuota borrowingLimit lendingLimit")]
_MEMBER_SPEC = {
    "fairSharing": values("weight"),
    "resourceGroups": [
        {"coveredResources": [VALUE], "flavors": [{"name": VALUE, "resources": _QUOTAS}]}
    ],
}
_QUEUE_STATUS = {
    **values("pendingWorkloads reservingWorkloads admittedWorkloads"),
    "conditions": _conditions(VALUE),
    "flavorsReservation": [{"name": VALUE, "resources": [values("name total")]}],
    "fairSharing": {
        "weightedShare": VALUE,
        "admissionFairSharingStatus": {"consumedResources": _TEXTS},
    },
}
_CLUSTER_QUEUE_SPEC = {
    **_MEMBER_SPEC,
    **values("cohortName cohort queueingStrategy stopPolicy"),
    "namespaceSelector": _SELECTOR,
    "admissionScope": values("admissionMode"),
    "flavorFungibility": values("whenCanBorrow whenCanPreempt preference"),
    "preemption": {
        **values("withinClusterQueue reclaimWithinCohort"),
        "borrowWithinCohort": values("policy maxPriorityThreshold"),
    },
    "admissionChecks": [VALUE],
    "admissionChecksStrategy": {"admissionChecks": [{"name": VALUE, "onFlavors": [VALUE]}]},
    "concurrentAdmissionPolicy": {
        "migration": {"mode": VALUE, "constraints": values("lastAcceptableFlavorName")}
    },
}


def _cohort_member(spec: Shape) -> Shape:
    annotations = (
        labels.CHILD_WEIGHT_ANNOTATION,
        labels.WAIVER_ANNOTATION,
        *labels.POLICY_ANNOTATIONS,
    )
    of_a_manifest = {"metadata": {"annotations": dict.fromkeys(annotations, VALUE)}, "spec": spec}

    def last_applied(text: Any) -> str | None:
        """What the last `kubectl apply` set decides what the next one removes."""
        with suppress(orjson.JSONDecodeError):
            kept = cut_to(of_a_manifest, orjson.loads(text), with_messages=False)
            return orjson.dumps(kept).decode()
        return None

    shape = _object(*annotations, spec=spec, status=_QUEUE_STATUS)
    shape["metadata"]["annotations"][LAST_APPLIED] = last_applied
    return shape


_KUEUE = {
    "Workload": _WORKLOAD,
    "LocalQueue": _object(
        labels.DEFAULT_QUEUE_ANNOTATION,
        labels.WAIVER_ANNOTATION,
        spec=values("clusterQueue stopPolicy") | {"fairSharing": values("weight")},
        status=_QUEUE_STATUS,
    ),
    "ClusterQueue": _cohort_member(_CLUSTER_QUEUE_SPEC),
    "Cohort": _cohort_member(_MEMBER_SPEC | values("parentName parent")),
    "ResourceFlavor": _object(
        labels.WAIVER_ANNOTATION,
        labels={},
        spec={
            "topologyName": VALUE,
            "nodeLabels": _TEXTS,
            "nodeTaints": _TAINTS,
            "tolerations": _TOLERATIONS,
        },
    ),
    "WorkloadPriorityClass": _object(labels={}, value=VALUE),
    "Topology": _object(labels={}, spec={"levels": [values("nodeLabel")]}),
    "AdmissionCheck": _object(
        labels={}, spec={"controllerName": VALUE, "parameters": values("name")}
    ),
    "ProvisioningRequestConfig": _object(
        labels={}, spec={"managedResources": [VALUE], "retryStrategy": values("backoffLimitCount")}
    ),
    "ProvisioningRequest": _object(labels={}, status={"conditions": _conditions(Message())}),
    "MultiKueueConfig": _object(labels={}, spec={"clusters": [VALUE]}),
    "MultiKueueCluster": _object(labels={}, status={"conditions": [values("type status reason")]}),
    "PendingWorkload": _object(labels={}, positionInClusterQueue=VALUE),
}

# How Kueue, KubeRay and raykueue are installed.

_KUEUE_CONFIG = {
    **values("apiVersion kind namespace manageJobsWithoutQueueName"),
    "managedJobsNamespaceSelector": _SELECTOR,
    "integrations": {"frameworks": [VALUE]},
    "featureGates": _TEXTS,
    "fairSharing": {"enable": VALUE, "preemptionStrategies": [VALUE]},
    "admissionFairSharing": {
        **values("usageSamplingInterval usageHalfLifeTime"),
        "resourceWeights": _TEXTS,
    },
    "waitForPodsReady": {
        **values("enable blockAdmission timeout recoveryTimeout"),
        "requeuingStrategy": values("timestamp backoffLimitCount"),
    },
    "objectRetentionPolicies": {"workloads": values("afterFinished afterDeactivatedByKueue")},
    "resources": {
        "quotaCheckStrategy": VALUE,
        "excludeResourcePrefixes": [VALUE],
        "deviceClassMappings": [{"name": VALUE, "deviceClassNames": [VALUE], "sources": [{}]}],
        "transformations": [values("input strategy multiplyBy") | {"outputs": _TEXTS}],
    },
}


def _kueue_config(text: Any) -> str | None:
    with suppress(yaml.YAMLError, ValueError):
        config = yaml.load(str(text), yaml.CSafeLoader)
        return yaml.safe_dump(cut_to(_KUEUE_CONFIG, config, with_messages=False), sort_keys=False)
    return None


def _feature_gates(words: Any) -> list[str] | None:
    gates = gates_in(" ".join(map(str, words))) if isinstance(words, list) else {}
    settings = ",".join(f"{gate}={str(is_on).lower()}" for gate, is_on in gates.items())
    return [f"--feature-gates={settings}"] if gates else None


_FLAGS = {"command": _feature_gates, "args": _feature_gates}
# Kueue's own Deployment shows its release, its gates and its ConfigMap.
_DEPLOYED_POD = _POD_SPEC | {
    "containers": [_CONTAINERS[0] | _FLAGS],
    "volumes": [{"configMap": values("name")}],
}
_WEBHOOK_SETTINGS = values(
    "RAYKUEUE_MODE RAYKUEUE_DEFAULT_WEIGHT RAYKUEUE_PROXY_IMAGE RAYKUEUE_KUEUE_NAMESPACE "
    "RAYKUEUE_KUEUE_CONFIG_MAP RAYKUEUE_KUBERAY_NAMESPACE RAYKUEUE_QUIET_CPU"
)
_WEBHOOK_CONFIGURATION = _object(
    installation.NAMESPACE_ANNOTATION,
    labels={},
    webhooks=[{"name": VALUE, "namespaceSelector": _SELECTOR, "clientConfig": values("caBundle")}],
)
_TELLING_FIELDS = {"properties": {"podSets": values("maxItems"), "preemptionGates": {}}}
_WORKLOAD_SCHEMA = {"openAPIV3Schema": {"properties": {"spec": _TELLING_FIELDS}}}
_INSTALLATIONS = {
    "ConfigMap": _object(labels={}, data=_WEBHOOK_SETTINGS | {CONFIG_KEY: _kueue_config}),
    "CustomResourceDefinition": _object(
        labels=values(VERSION_LABEL),
        spec={"versions": [values("name storage") | {"schema": _WORKLOAD_SCHEMA}]},
    ),
    "MutatingWebhookConfiguration": _WEBHOOK_CONFIGURATION,
    "ValidatingWebhookConfiguration": _WEBHOOK_CONFIGURATION,
    "ClusterRoleBinding": _object(
        labels={}, roleRef=values("name"), subjects=[values("kind namespace")]
    ),
}

# The other kinds of work.

_ENDINGS = {
    "conditions": [values("type status reason lastTransitionTime") | {"message": Message()}]
}
_SUSPEND = values("suspend")
_BATCH_SPEC = values("parallelism completions") | {"template": _TEMPLATE}
_SERVING_STATUS = _ENDINGS | values("readyReplicas availableReplicas")
_REPLICAS = {"replicas": VALUE, "template": _TEMPLATE}


def _work(spec: dict[str, Shape], status: Shape, *annotations: str) -> Shape:
    return _object(*_WORK_ANNOTATIONS, *annotations, spec=spec, status=status)


_OTHER_WORK = {
    "Job": _work(
        _BATCH_SPEC
        | values("suspend activeDeadlineSeconds backoffLimit")
        | {"podFailurePolicy": {"rules": [values("action")]}},
        _ENDINGS | values("ready startTime failed failedIndexes"),
        labels.MIN_PARALLELISM_ANNOTATION,
    ),
    "Deployment": _work(
        {
            "replicas": VALUE,
            "template": _TEMPLATE | {"spec": _DEPLOYED_POD},
            "strategy": values("type") | {"rollingUpdate": values("maxSurge maxUnavailable")},
        },
        _SERVING_STATUS,
    ),
    "CronJob": _object(
        labels.WAIVER_ANNOTATION,
        labels={},
        spec={
            "jobTemplate": {
                "metadata": {"labels": _TEXTS},
                "spec": _BATCH_SPEC | values("activeDeadlineSeconds"),
            }
        },
    ),
    "StatefulSet": _work(_REPLICAS, _SERVING_STATUS),
    "LeaderWorkerSet": _work(
        {
            "replicas": VALUE,
            "leaderWorkerTemplate": {
                "size": VALUE,
                "leaderTemplate": _TEMPLATE,
                "workerTemplate": _TEMPLATE,
            },
        },
        _SERVING_STATUS,
    ),
    "JobSet": _work(
        _SUSPEND
        | {"replicatedJobs": [values("name replicas") | {"template": {"spec": _BATCH_SPEC}}]},
        _ENDINGS | {"replicatedJobsStatus": [values("ready")]},
    ),
    "PyTorchJob": _work(
        {
            "runPolicy": _SUSPEND | {"schedulingPolicy": values("priorityClass")},
            "pytorchReplicaSpecs": {ANY_KEY: _REPLICAS},
        },
        _ENDINGS,
    ),
    "TrainJob": _work(_SUSPEND, _ENDINGS | {"jobsStatus": [values("ready")]}),
    "AppWrapper": _work(
        _SUSPEND | {"components": [{"template": values("apiVersion kind")}]},
        _ENDINGS | values("phase"),
    ),
}

# The ways to a dashboard.

_INGRESS_BACKEND = {"service": {"name": VALUE, "port": values("name number")}}
_ENTRANCES = {
    "Service": _object(
        labels={},
        spec={
            "type": VALUE,
            "selector": values("ray.io/cluster"),
            "ports": [values("name port targetPort")],
        },
    ),
    "Ingress": _object(
        "route.openshift.io/termination",
        labels={},
        spec={
            "defaultBackend": _INGRESS_BACKEND,
            "tls": [{"hosts": [VALUE]}],
            "rules": [
                {"host": VALUE, "http": {"paths": [{"path": VALUE, "backend": _INGRESS_BACKEND}]}}
            ],
        },
        status={"loadBalancer": {"ingress": [values("hostname ip")]}},
    ),
    "Route": _object(
        labels={},
        spec={
            **values("host path"),
            "to": values("name"),
            "port": values("targetPort"),
            "tls": values("termination"),
        },
        status={"ingress": [values("host")]},
    ),
    "HTTPRoute": _object(
        labels=values("ray.io/cluster-name ray.io/cluster-namespace"),
        spec={
            "hostnames": [VALUE],
            "parentRefs": [values("namespace name sectionName")],
            "rules": [
                {
                    "matches": [{"path": values("value")}],
                    "backendRefs": [values("namespace name port")],
                }
            ],
        },
    ),
    "Gateway": _object(
        labels={},
        spec={"listeners": [values("name hostname protocol port")]},
        status={"addresses": [values("value")]},
    ),
}

# The rest of Kubernetes' own kinds.


def _is_a_schedulers_event(event: Obj) -> bool:
    is_about_a_pod = text_at(event, "involvedObject", "kind") == "Pod"
    return is_kueues_event(event) or (is_about_a_pod and event.get("reason") == "FailedScheduling")


_LIMITS = dict.fromkeys(("min", "max", "default", "defaultRequest"), _TEXTS)
_EXACTLY: dict[str, Any] = values("deviceClassName count allocationMode adminAccess") | {
    "selectors": [{}]
}
_DEVICES = _EXACTLY | {"exactly": _EXACTLY, "firstAvailable": [{}]}
_KUBERNETES = {
    "Pod": _POD,
    "Event": _object(
        labels={},
        **values("reason type count lastTimestamp eventTime"),
        message=Message(_is_a_schedulers_event),
        involvedObject=values("kind name uid"),
        source=values("component host"),
        series=values("count lastObservedTime"),
    ),
    "Node": _object(
        spec={"unschedulable": VALUE, "taints": _TAINTS},
        status={"allocatable": _TEXTS, "conditions": [values("type status lastTransitionTime")]},
    ),
    "Namespace": _object(),
    "LimitRange": _object(labels={}, spec={"limits": [values("type") | _LIMITS]}),
    "DeviceClass": _object(labels={}, spec=values("extendedResourceName")),
    "ResourceClaimTemplate": _object(
        labels={}, spec={"spec": {"devices": {"requests": [_DEVICES]}}}
    ),
    "RuntimeClass": _object(labels={}, overhead={"podFixed": _TEXTS}),
    "PriorityClass": _object(labels={}, **values("value globalDefault")),
}


def _whole(value: Any) -> Any:
    return value


_MONITORS = {
    "WorkReport": _object(
        status=values("state generation cause verdict position clusterQueue")
        | {"message": Message(), "step": [VALUE]}
    ),
    **dict.fromkeys(("Efficiency", "RunTime", "WorkRecord"), _object(status=_whole)),
}

FIELDS: dict[str, dict[str, Shape]] = (
    _RAY | _OTHER_WORK | _KUEUE | _INSTALLATIONS | _ENTRANCES | _KUBERNETES | _MONITORS
)
