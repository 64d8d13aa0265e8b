"""Why work has no Workload."""

import json
from datetime import datetime, timedelta

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import (
    DOCTOR,
    EDIT,
    HOW_TO_REPORT,
    THIS,
    WATCH,
    Explanation,
    merge_patch,
)
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    created_at,
    dig,
    kind_of,
    namespace_of,
    namespaced_name,
)
from raykueue.k8s.patches import Edit, apply_edits
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.features import Feature
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import State
from raykueue.ray.kinds import borrows_a_cluster, is_child
from raykueue.state.arrivals import priority_class
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import age, did_you_mean

# A running Kueue acts within a second or two, and a new leader takes over within half a minute.
KUEUE_ACTS_WITHIN = timedelta(seconds=60)


def explain_unqueued(state: ClusterState, work: Work) -> Explanation | None:
    obj = work.obj
    suspended = work.state == State.SUSPENDED
    if work.is_ray and (borrows_a_cluster(obj) or is_child(obj)):
        return None
    if suspended and not work.adapter.workload_count(obj):
        message = "It has no replicas, so it asks for no quota until it is scaled up."
        step = "scale", THIS, "--replicas=1"
        return Explanation(Cause.SUSPENDED_BY_USER, message, step)
    if not queue_of(obj) and not (suspended and _takes_unlabelled(state, work.namespace)):
        return _suspended_by_user(obj) if suspended and work.adapter.suspend_fields else None
    if state.versions(resources.WORKLOADS) == ():
        message = "Kueue is not installed, so nothing acts on its queue label."
        return Explanation(Cause.KUEUE_NOT_RUNNING, message, DOCTOR)
    if found := out_of_reach(state, obj):
        return found
    if not suspended:
        return None
    if found := priority_problem(state, obj) or kueue_is_down(state):
        return found
    held = "Its pods are gated" if work.adapter.has_gated_pods else "It is suspended"
    found = kueue_is_late(state, f"{held}, and Kueue has made no Workload", created_at(obj))
    if found.verdict == Verdict.ASK_ADMIN and state.kueue_manages(work.namespace) is None:
        message = (
            f"{held}, and Kueue has made no Workload. Kueue is not running, or does not "
            "manage this namespace or kind; its configuration is hidden from you."
        )
        return Explanation(Cause.NO_WORKLOAD, message, DOCTOR)
    return found


def out_of_reach(state: ClusterState, obj: Obj) -> Explanation | None:
    config = state.kueue.config
    namespace = namespace_of(obj)
    kind = kind_of(obj)
    if not config or resources.WORKLOADS.holds(obj):
        return None
    step = state.kueue.edit_config
    if not state.kueue.queues_kind(kind):
        message = (
            f"Kueue does not manage {kind}s: {adapter_for(obj).framework} is not in its "
            "integrations.frameworks."
        )
        return Explanation(Cause.KIND_NOT_MANAGED, message, step)
    covers = state.kueue.features.has(Feature.SELECTOR_COVERS_LABELLED_JOBS)
    if covers and state.kueue_manages(namespace) is False:
        message = (
            f"Kueue does not manage namespace {namespace}: its managedJobsNamespaceSelector leaves "
            "it out, so Kueue resumes nothing there."
        )
        return Explanation(Cause.NAMESPACE_NOT_MANAGED, message, step)
    return None


def priority_problem(state: ClusterState, obj: Obj) -> Explanation | None:
    """Kueue makes no Workload until the class exists. The cause has no name if we cannot look."""
    resource, name = priority_class(obj)
    if not name or state.get(resource, name):
        return None
    if not state.sees(resource):
        message = (
            f'Kueue makes no Workload unless the {resource.kind} "{name}" exists, and you may '
            "not look."
        )
        return Explanation(None, message, ("get", resource.plural, name))
    hint = did_you_mean(name, (other for _, other in state.objects(resource))) or "."
    return Explanation(
        Cause.PRIORITY_CLASS_MISSING,
        f'There is no {resource.kind} "{name}", so Kueue makes no Workload{hint}',
        EDIT,
    )


def kueue_is_down(state: ClusterState) -> Explanation | None:
    if not state.kueue.is_down:
        return None
    namespace, name = namespaced_name(state.kueue.deployment)
    message = "Kueue is not running: its Deployment has no pod available."
    return Explanation(
        Cause.KUEUE_NOT_RUNNING, message, ("describe", f"deployment/{name}", "-n", namespace)
    )


def kueue_is_late(state: ClusterState, what: str, since: datetime | None) -> Explanation:
    """Kueue is blamed only if nothing shows it to have been running since then."""
    if not (since and since != NO_TIME and state.taken_at - since > KUEUE_ACTS_WITHIN):
        return Explanation(Cause.AWAITING_KUEUE, f"{what} yet.", WATCH)
    step = "get", "pods", "-n", state.kueue.config_map[0]
    lead = f"{what} in {age(since, state.taken_at)}"
    if state.kueue.deployment or state.kueue_last_acted_at > since + KUEUE_ACTS_WITHIN:
        message = (
            f"{lead}, though Kueue is running. Its log may say why. If it finds no fault, "
            f"raykueue's model differs. {HOW_TO_REPORT}"
        )
        return Explanation(Cause.AWAITING_KUEUE, message, step, other_verdict=Verdict.ASK_ADMIN)
    message = f"{lead}, and has not been seen to do anything else. It is probably not running."
    return Explanation(Cause.KUEUE_NOT_RUNNING, message, step)


def _takes_unlabelled(state: ClusterState, namespace: str) -> bool:
    return state.config.manages_unlabelled and bool(state.kueue_manages(namespace))


def _suspended_by_user(obj: Obj) -> Explanation:
    paths = adapter_for(obj).suspend_fields
    resuming = [Edit(path, value=False) for path in paths if dig(obj, *path) is True]
    change, _ = apply_edits({}, resuming)
    message = (
        "It has suspend: true and no queue label, so Kueue will not resume it. Resumed by hand, "
        "it runs outside quota."
    )
    return Explanation(
        Cause.SUSPENDED_BY_USER, message, merge_patch(THIS, change=json.dumps(change))
    )
