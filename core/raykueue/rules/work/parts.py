"""Whether an object of another kind than Ray's is a part of other work, or work in itself."""

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, controller_of, is_deleting, kind_of, label, text_at
from raykueue.kinds.pods import group_name, parent_of
from raykueue.kinds.registry import adapter_for, adapter_named
from raykueue.kueue.labels import (
    MANAGED_LABEL,
    MULTIKUEUE_ORIGIN_LABEL,
    is_multikueue_copy,
    queue_of,
)
from raykueue.kueue.workloads import Workload, read_workload
from raykueue.rules.review import Review
from raykueue.rules.work.other_kinds import MPI_JOBS, classes_in, is_pod, queue_named_by
from raykueue.rules.work.owners import is_by_operator, stored_owner

# These make objects of kinds that Kueue queues, and may do so before they have a Workload.
_MAKERS = (
    resources.JOB_SETS,
    resources.TRAIN_JOBS,
    resources.LEADER_WORKER_SETS,
    resources.APP_WRAPPERS,
    resources.RAY_JOBS,
    MPI_JOBS,
)
_COLLECTORS = (
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
)
_MOST_ANCESTORS = 10


def kueue_queues_kind(review: Review, obj: Obj) -> bool:
    kueue = review.facts.state.kueue
    return not kueue.config or kueue.queues_kind(kind_of(obj))


def can_be_prebuilt(obj: Obj) -> bool:
    """Kueue reads no prebuilt Workload from a kind whose pods it queues in its place."""
    return is_pod(obj) or not adapter_for(obj).has_gated_pods


def is_copy(review: Review, obj: Obj) -> bool:
    """Tell whether MultiKueue has made it, of work on another cluster."""
    if can_be_prebuilt(obj):
        return is_multikueue_copy(obj, review.facts.kueue_features())
    # Anyone could run one of these with the label, so only its writer can tell.
    is_trusted = not review.user or is_by_operator(review)
    return is_trusted and bool(label(obj, MULTIKUEUE_ORIGIN_LABEL))


def may_be_a_part(obj: Obj) -> bool:
    """Tell, with no question to the cluster, whether Kueue might queue only its owner."""
    owner = controller_of(obj)
    if is_pod(obj):
        # Kueue marks each pod that it queues.
        return bool(owner) and not label(obj, MANAGED_LABEL)
    return bool(owner) and not resources.CRON_JOBS.holds(owner)


def is_part(review: Review, obj: Obj) -> bool:
    """Tell whether Kueue queues one of its ancestors, as `FindAncestorJobManagedByKueue` does."""
    if is_pod(obj) or not may_be_a_part(obj):
        return may_be_a_part(obj)
    facts = review.facts
    for _ in range(_MOST_ANCESTORS):
        if (maker := stored_owner(review, obj, _MAKERS)) is None:
            uid = text_at(controller_of(obj), "uid")
            return bool(uid and facts.workloads(review.namespace, uid))
        is_queued = queue_of(maker) or facts.state.config.manages_unlabelled
        if maker and is_queued and kueue_queues_kind(review, maker):
            return True
        obj = maker
    return False


def is_cut_loose(review: Review, old: Obj) -> bool:
    """Tell whether someone takes a part from its owner, other than by deleting that owner."""
    if is_pod(old):
        return may_be_a_part(old) and label(review.obj, MANAGED_LABEL) != ""
    if controller_of(old) == controller_of(review.obj) or review.user in _COLLECTORS:
        return False
    return is_part(review, old) and not is_deleting(stored_owner(review, old, _MAKERS) or {})


def workload_joined(review: Review) -> Workload | None:
    """Return the Workload that a new pod's group has already, and that the pod has to match."""
    pod = review.obj
    if not (review.user and review.old is None and is_pod(pod) and group_name(pod)):
        return None
    stored = review.facts.stored(resources.WORKLOADS, review.namespace, group_name(pod))
    workload = read_workload(stored) if stored else None
    return workload if workload and workload.queue == queue_of(pod) else None


def inherited_classes(review: Review) -> set[str]:
    """Return the classes that a pod has from work that was judged itself, or came before."""
    if workload := workload_joined(review):
        of_pods = (text_at(each.spec, "priorityClassName") for each in workload.templates())
        return {workload.priority_class, *of_pods}
    maker = parent_of(review.obj)
    if not (maker and (adapter := adapter_named(maker.kind))):
        return set()
    parent = review.facts.stored(adapter.resource, review.namespace, maker.name) or {}
    return classes_in(parent) if queue_named_by(parent) == queue_of(review.obj) else set()
