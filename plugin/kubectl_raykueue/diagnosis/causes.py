"""Every cause, with its verdict. docs/troubleshooting.md explains each."""

from typing import NamedTuple

from raykueue.kueue.fit import Shortfall

WAIT, CHANGE_JOB, ASK_ADMIN = "wait", "change-job", "ask-admin"

VERDICTS = {
    "WaitingForQuota": WAIT,
    "BlockedByQueueHead": WAIT,
    "WaitingForPreemption": WAIT,
    "WaitingForPodsReady": WAIT,
    "TopologyUnavailable": WAIT,
    "AdmissionGated": WAIT,
    "AdmissionCheckPending": WAIT,
    "RequeueBackoff": WAIT,
    "BeingEvicted": WAIT,
    "AwaitingKueue": WAIT,
    "ExceedsMaxQuota": CHANGE_JOB,
    "ResourceNotCovered": CHANGE_JOB,
    "UntoleratedTaint": CHANGE_JOB,
    "NodeAffinityMismatch": CHANGE_JOB,
    "TopologyMismatch": CHANGE_JOB,
    "InvalidResources": CHANGE_JOB,
    "LocalQueueMissing": CHANGE_JOB,
    "QueueChangeIgnored": CHANGE_JOB,
    "PriorityClassMissing": CHANGE_JOB,
    "SuspendedByUser": CHANGE_JOB,
    "ValidationFailed": CHANGE_JOB,
    "ImagePullFailed": CHANGE_JOB,
    "LocalQueueStopped": ASK_ADMIN,
    "ClusterQueueMissing": ASK_ADMIN,
    "ClusterQueueStopped": ASK_ADMIN,
    "ClusterQueueInactive": ASK_ADMIN,
    "FlavorMissing": ASK_ADMIN,
    "NamespaceNotSelected": ASK_ADMIN,
    "CohortCycle": ASK_ADMIN,
    "Deactivated": ASK_ADMIN,
    "NamespaceNotManaged": ASK_ADMIN,
    "KindNotManaged": ASK_ADMIN,
    "KueueNotRunning": ASK_ADMIN,
    "NoWorkload": ASK_ADMIN,
    "PodsUnschedulable": ASK_ADMIN,
}

# Stands in a next step for the kind, name and namespace of the object in question.
THIS = "<this>"
WATCH = ("raykueue", "status", THIS, "--watch")
EDIT = ("edit", THIS)


class Cause(NamedTuple):
    """With no name, there is something to say but no cause to be sure of."""

    name: str | None
    message: str
    # Arguments for kubectl.
    step: tuple[str, ...] = ()
    shortfall: Shortfall | None = None
    blocked_by: str | None = None
    other_verdict: str | None = None

    @property
    def verdict(self) -> str | None:
        return self.other_verdict or (VERDICTS[self.name] if self.name else None)


def merge_patch(*target: str, change: str) -> tuple[str, ...]:
    return "patch", *target, "--type=merge", "-p", change
