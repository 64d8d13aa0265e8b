"""A cause says why work is not running, and who can change that. See docs/troubleshooting.md."""

from enum import StrEnum


class Verdict(StrEnum):
    WAIT = "wait"
    CHANGE_JOB = "change-job"
    ASK_ADMIN = "ask-admin"


class Cause(StrEnum):
    verdict: Verdict

    def __new__(cls, name: str, verdict: Verdict) -> "Cause":
        cause = str.__new__(cls, name)
        cause._value_, cause.verdict = name, verdict
        return cause

    WAITING_FOR_QUOTA = "WaitingForQuota", Verdict.WAIT
    BLOCKED_BY_QUEUE_HEAD = "BlockedByQueueHead", Verdict.WAIT
    WAITING_FOR_PREEMPTION = "WaitingForPreemption", Verdict.WAIT
    WAITING_FOR_PODS_READY = "WaitingForPodsReady", Verdict.WAIT
    TOPOLOGY_UNAVAILABLE = "TopologyUnavailable", Verdict.WAIT
    ADMISSION_GATED = "AdmissionGated", Verdict.WAIT
    ON_HOLD = "OnHold", Verdict.WAIT
    ADMISSION_CHECK_PENDING = "AdmissionCheckPending", Verdict.WAIT
    REQUEUE_BACKOFF = "RequeueBackoff", Verdict.WAIT
    BEING_EVICTED = "BeingEvicted", Verdict.WAIT
    AWAITING_KUEUE = "AwaitingKueue", Verdict.WAIT
    BEING_DELETED = "BeingDeleted", Verdict.WAIT
    SCHEDULING_GATED = "SchedulingGated", Verdict.WAIT
    AWAITING_JOB_ID = "AwaitingJobId", Verdict.WAIT
    EXCEEDS_MAX_QUOTA = "ExceedsMaxQuota", Verdict.CHANGE_JOB
    RESOURCE_NOT_COVERED = "ResourceNotCovered", Verdict.CHANGE_JOB
    UNTOLERATED_TAINT = "UntoleratedTaint", Verdict.CHANGE_JOB
    NODE_AFFINITY_MISMATCH = "NodeAffinityMismatch", Verdict.CHANGE_JOB
    TOPOLOGY_MISMATCH = "TopologyMismatch", Verdict.CHANGE_JOB
    INVALID_RESOURCES = "InvalidResources", Verdict.CHANGE_JOB
    LOCAL_QUEUE_MISSING = "LocalQueueMissing", Verdict.CHANGE_JOB
    QUEUE_CHANGE_IGNORED = "QueueChangeIgnored", Verdict.CHANGE_JOB
    PRIORITY_CLASS_MISSING = "PriorityClassMissing", Verdict.CHANGE_JOB
    SUSPENDED_BY_USER = "SuspendedByUser", Verdict.CHANGE_JOB
    VALIDATION_FAILED = "ValidationFailed", Verdict.CHANGE_JOB
    IMAGE_PULL_FAILED = "ImagePullFailed", Verdict.CHANGE_JOB
    CONTAINER_CONFIG_INVALID = "ContainerConfigInvalid", Verdict.CHANGE_JOB
    VOLUME_UNAVAILABLE = "VolumeUnavailable", Verdict.CHANGE_JOB
    POD_CRASHING = "PodCrashing", Verdict.CHANGE_JOB
    OUT_OF_MEMORY = "OutOfMemory", Verdict.CHANGE_JOB
    POD_TOO_LARGE = "PodTooLarge", Verdict.CHANGE_JOB
    POD_CREATION_REFUSED = "PodCreationRefused", Verdict.CHANGE_JOB
    SERVE_DEPLOY_FAILED = "ServeDeployFailed", Verdict.CHANGE_JOB
    SERVICE_TIMED_OUT = "ServiceTimedOut", Verdict.CHANGE_JOB
    UPGRADE_STUCK = "UpgradeStuck", Verdict.CHANGE_JOB
    JOB_FAILED = "JobFailed", Verdict.CHANGE_JOB
    DEADLINE_EXCEEDED = "DeadlineExceeded", Verdict.CHANGE_JOB
    ALREADY_ENDED = "AlreadyEnded", Verdict.CHANGE_JOB
    RAY_DEMAND_UNMET = "RayDemandUnmet", Verdict.CHANGE_JOB
    RAY_IDLE = "RayIdle", Verdict.CHANGE_JOB
    HEAD_LOST = "HeadLost", Verdict.CHANGE_JOB
    LOCAL_QUEUE_STOPPED = "LocalQueueStopped", Verdict.ASK_ADMIN
    CLUSTER_QUEUE_MISSING = "ClusterQueueMissing", Verdict.ASK_ADMIN
    CLUSTER_QUEUE_STOPPED = "ClusterQueueStopped", Verdict.ASK_ADMIN
    CLUSTER_QUEUE_INACTIVE = "ClusterQueueInactive", Verdict.ASK_ADMIN
    FLAVOR_MISSING = "FlavorMissing", Verdict.ASK_ADMIN
    NAMESPACE_NOT_SELECTED = "NamespaceNotSelected", Verdict.ASK_ADMIN
    DEVICE_CLASS_UNMAPPED = "DeviceClassUnmapped", Verdict.ASK_ADMIN
    COHORT_CYCLE = "CohortCycle", Verdict.ASK_ADMIN
    DEACTIVATED = "Deactivated", Verdict.ASK_ADMIN
    NAMESPACE_NOT_MANAGED = "NamespaceNotManaged", Verdict.ASK_ADMIN
    KIND_NOT_MANAGED = "KindNotManaged", Verdict.ASK_ADMIN
    KUEUE_NOT_RUNNING = "KueueNotRunning", Verdict.ASK_ADMIN
    NO_WORKLOAD = "NoWorkload", Verdict.ASK_ADMIN
    PODS_UNSCHEDULABLE = "PodsUnschedulable", Verdict.ASK_ADMIN
    STILL_SUSPENDED = "StillSuspended", Verdict.ASK_ADMIN
    KUBERAY_BLOCKED = "KubeRayBlocked", Verdict.ASK_ADMIN
    START_STALLED = "StartStalled", Verdict.ASK_ADMIN
    NODE_LOST = "NodeLost", Verdict.ASK_ADMIN
    EVICTION_LOOP = "EvictionLoop", Verdict.ASK_ADMIN


# These say why a flavor does not suit, from the nearest to fitting to the furthest from it.
FLAVOR_CAUSES = (
    Cause.WAITING_FOR_QUOTA,
    Cause.EXCEEDS_MAX_QUOTA,
    Cause.UNTOLERATED_TAINT,
    Cause.NODE_AFFINITY_MISMATCH,
    Cause.TOPOLOGY_MISMATCH,
    Cause.RESOURCE_NOT_COVERED,
)


def cause_named(name: str) -> Cause | None:
    """This gives None for a cause that only a later release knows."""
    return next((cause for cause in Cause if cause == name), None)


def verdict_named(name: str) -> Verdict | None:
    return next((verdict for verdict in Verdict if verdict == name), None)
