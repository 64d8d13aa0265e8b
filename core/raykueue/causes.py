"""Why work is not running, and who can change that. See docs/troubleshooting.md."""

from enum import Enum, Flag, StrEnum, auto


class Verdict(StrEnum):
    WAIT = "wait"
    CHANGE_JOB = "change-job"
    ASK_ADMIN = "ask-admin"
    # It has ended through no fault of its own.
    SUBMIT_AGAIN = "submit-again"


class End(Enum):
    """How a cause passes, and so whether `wait` gives up on it."""

    # Once other work ends, for which a time can be worked out.
    WITH_ROOM = auto()
    # Once other work has stopped or started.
    IN_TURN = auto()
    BY_ITSELF = auto()
    # Someone should act, and yet it can pass with no change to the job or the queues.
    MAYBE = auto()
    # The same, but only where its verdict has become `ask-admin`, as for a slow disk.
    MAYBE_IF_ADMINS = auto()
    # Only once someone acts. A job that runs may still finish meanwhile.
    BY_A_FIX = auto()
    NEVER = auto()


class Seen(Enum):
    """What it takes to see a cause, and so whether the monitor may know better than a tenant."""

    OWN = auto()
    CLUSTER = auto()
    RAY = auto()


class Trait(Flag):
    NONE = 0
    # It keeps a Workload out of line for a while, and is no reason to say `never`.
    PAUSE = auto()
    # Kueue finds it before it tries any flavor.
    PRECHECK = auto()
    # It says why one flavor does not suit.
    FLAVOR = auto()
    # The same, where the work asks for more than the queue could ever have.
    SIZE = auto()
    # It rests on nodes, settings or others' work, of which Kueue may see more than we do.
    BEYOND_QUOTA = auto()
    # Time alone can change its verdict, so a watch looks at it again.
    TIMED = auto()
    # The work has been told to stop.
    STOPPING = auto()
    # The work makes no use of its quota, even while its operator calls it running.
    UNUSED = auto()


_WAIT, _OWNER, _ADMIN, _AGAIN = Verdict


class Cause(StrEnum):
    verdict: Verdict
    end: End
    seen: Seen
    traits: Trait

    def __new__(cls, name: str, verdict: Verdict, end: End, seen: Seen, traits: Trait) -> "Cause":
        cause = str.__new__(cls, name)
        cause._value_ = name
        cause.verdict, cause.end, cause.seen, cause.traits = verdict, end, seen, traits
        return cause

    def has(self, any_of: Trait) -> bool:
        return bool(self.traits.value & any_of.value)

    # fmt: off
    WAITING_FOR_QUOTA = "WaitingForQuota", _WAIT, End.WITH_ROOM, Seen.CLUSTER, Trait.FLAVOR
    BLOCKED_BY_QUEUE_HEAD = "BlockedByQueueHead", _WAIT, End.WITH_ROOM, Seen.CLUSTER, Trait.NONE
    WAITING_FOR_PREEMPTION = (
        "WaitingForPreemption", _WAIT, End.IN_TURN, Seen.CLUSTER, Trait.BEYOND_QUOTA
    )
    WAITING_FOR_PODS_READY = (
        "WaitingForPodsReady", _WAIT, End.IN_TURN, Seen.CLUSTER, Trait.BEYOND_QUOTA
    )
    TOPOLOGY_UNAVAILABLE = (
        "TopologyUnavailable", _WAIT, End.WITH_ROOM, Seen.CLUSTER, Trait.BEYOND_QUOTA
    )
    ADMISSION_GATED = (
        "AdmissionGated", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.PAUSE | Trait.BEYOND_QUOTA
    )
    ON_HOLD = "OnHold", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.PAUSE
    ADMISSION_CHECK_PENDING = "AdmissionCheckPending", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.NONE
    REQUEUE_BACKOFF = "RequeueBackoff", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.PAUSE | Trait.TIMED
    BEING_EVICTED = "BeingEvicted", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.STOPPING
    AWAITING_KUEUE = "AwaitingKueue", _WAIT, End.BY_ITSELF, Seen.CLUSTER, Trait.TIMED
    BEING_DELETED = "BeingDeleted", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.TIMED | Trait.STOPPING
    SCHEDULING_GATED = "SchedulingGated", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.NONE
    AWAITING_JOB_ID = "AwaitingJobId", _WAIT, End.BY_ITSELF, Seen.OWN, Trait.UNUSED
    EXCEEDS_MAX_QUOTA = "ExceedsMaxQuota", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.SIZE
    UNTOLERATED_TAINT = "UntoleratedTaint", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.FLAVOR
    NODE_AFFINITY_MISMATCH = (
        "NodeAffinityMismatch", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.FLAVOR
    )
    TOPOLOGY_MISMATCH = (
        "TopologyMismatch", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.FLAVOR | Trait.BEYOND_QUOTA
    )
    RESOURCE_NOT_COVERED = "ResourceNotCovered", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.SIZE
    INVALID_RESOURCES = "InvalidResources", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.PRECHECK
    LOCAL_QUEUE_MISSING = "LocalQueueMissing", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    WORKLOAD_OUT_OF_SYNC = "WorkloadOutOfSync", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    POD_GROUP_INCOMPLETE = "PodGroupIncomplete", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.TIMED
    QUEUE_CHANGE_IGNORED = "QueueChangeIgnored", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    PRIORITY_CLASS_MISSING = "PriorityClassMissing", _OWNER, End.BY_A_FIX, Seen.CLUSTER, Trait.NONE
    SUSPENDED_BY_USER = "SuspendedByUser", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    VALIDATION_FAILED = "ValidationFailed", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    IMAGE_PULL_FAILED = "ImagePullFailed", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    CONTAINER_CONFIG_INVALID = "ContainerConfigInvalid", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    VOLUME_UNAVAILABLE = "VolumeUnavailable", _OWNER, End.MAYBE_IF_ADMINS, Seen.OWN, Trait.NONE
    POD_CRASHING = "PodCrashing", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    OUT_OF_MEMORY = "OutOfMemory", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    POD_TOO_LARGE = "PodTooLarge", _OWNER, End.MAYBE, Seen.CLUSTER, Trait.NONE
    POD_CREATION_REFUSED = "PodCreationRefused", _OWNER, End.MAYBE_IF_ADMINS, Seen.OWN, Trait.NONE
    SERVE_DEPLOY_FAILED = "ServeDeployFailed", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    SERVICE_TIMED_OUT = "ServiceTimedOut", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    UPGRADE_STUCK = "UpgradeStuck", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    JOB_FAILED = "JobFailed", _OWNER, End.NEVER, Seen.OWN, Trait.NONE
    DEADLINE_EXCEEDED = "DeadlineExceeded", _OWNER, End.NEVER, Seen.OWN, Trait.NONE
    ALREADY_ENDED = "AlreadyEnded", _OWNER, End.BY_A_FIX, Seen.OWN, Trait.NONE
    RAY_DEMAND_UNMET = "RayDemandUnmet", _OWNER, End.NEVER, Seen.RAY, Trait.NONE
    RAY_DEADLOCK = "RayDeadlock", _OWNER, End.MAYBE, Seen.RAY, Trait.NONE
    RAY_IDLE = "RayIdle", _OWNER, End.MAYBE, Seen.RAY, Trait.NONE
    HEAD_LOST = "HeadLost", _OWNER, End.MAYBE_IF_ADMINS, Seen.OWN, Trait.NONE
    RAY_CLUSTER_MISSING = "RayClusterMissing", _OWNER, End.MAYBE, Seen.OWN, Trait.NONE
    HELD_AFTER_ENDING = "HeldAfterEnding", _OWNER, End.MAYBE, Seen.OWN, Trait.UNUSED
    POD_EVICTED = "PodEvicted", _AGAIN, End.MAYBE, Seen.OWN, Trait.NONE
    POD_REJECTED = "PodRejected", _ADMIN, End.MAYBE, Seen.OWN, Trait.NONE
    LOCAL_QUEUE_STOPPED = "LocalQueueStopped", _ADMIN, End.MAYBE, Seen.OWN, Trait.PAUSE
    CLUSTER_QUEUE_MISSING = "ClusterQueueMissing", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.NONE
    CLUSTER_QUEUE_STOPPED = "ClusterQueueStopped", _ADMIN, End.MAYBE, Seen.CLUSTER, Trait.PAUSE
    CLUSTER_QUEUE_INACTIVE = (
        "ClusterQueueInactive", _ADMIN, End.MAYBE, Seen.CLUSTER, Trait.PAUSE | Trait.PRECHECK
    )
    FLAVOR_MISSING = "FlavorMissing", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.NONE
    NAMESPACE_NOT_SELECTED = (
        "NamespaceNotSelected", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.PRECHECK
    )
    DEVICE_CLASS_UNMAPPED = (
        "DeviceClassUnmapped", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.PRECHECK
    )
    COHORT_CYCLE = "CohortCycle", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.NONE
    DEACTIVATED = "Deactivated", _ADMIN, End.NEVER, Seen.OWN, Trait.PAUSE
    NAMESPACE_NOT_MANAGED = "NamespaceNotManaged", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.NONE
    KIND_NOT_MANAGED = "KindNotManaged", _ADMIN, End.BY_A_FIX, Seen.CLUSTER, Trait.NONE
    KUEUE_NOT_RUNNING = "KueueNotRunning", _ADMIN, End.MAYBE, Seen.CLUSTER, Trait.TIMED
    NO_WORKLOAD = "NoWorkload", _ADMIN, End.MAYBE, Seen.CLUSTER, Trait.NONE
    PODS_UNSCHEDULABLE = "PodsUnschedulable", _ADMIN, End.MAYBE, Seen.CLUSTER, Trait.NONE
    STILL_SUSPENDED = "StillSuspended", _ADMIN, End.MAYBE, Seen.OWN, Trait.NONE
    KUBERAY_BLOCKED = "KubeRayBlocked", _ADMIN, End.MAYBE, Seen.OWN, Trait.NONE
    START_STALLED = "StartStalled", _ADMIN, End.MAYBE, Seen.OWN, Trait.NONE
    NODE_LOST = "NodeLost", _ADMIN, End.MAYBE, Seen.OWN, Trait.NONE
    EVICTION_LOOP = "EvictionLoop", _ADMIN, End.MAYBE, Seen.OWN, Trait.NONE
    # fmt: on


# From the nearest to fitting to the furthest from it, as they stand above.
FLAVOR_CAUSES = tuple(cause for cause in Cause if cause.has(Trait.FLAVOR | Trait.SIZE))


def cause_named(name: str) -> Cause | None:
    """Return None for a cause that only a later release knows."""
    return next((cause for cause in Cause if cause == name), None)


def verdict_named(name: str) -> Verdict | None:
    return next((verdict for verdict in Verdict if verdict == name), None)
