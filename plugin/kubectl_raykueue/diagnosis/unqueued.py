"""Why a Ray object has no Workload."""

import json
from datetime import datetime, timedelta

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import EDIT, THIS, WATCH, Cause, merge_patch
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.kueue.labels import PRIORITY_CLASS_LABEL, queue_of
from raykueue.kueue.workloads import State
from raykueue.objects import Obj, created_at, dig, kind_of, label, name_of, namespace_of, text_at
from raykueue.patches import Edit, apply_edits
from raykueue.ray.kinds import borrows_a_cluster, group_paths, is_child, ray_kind
from raykueue.resources import Resource
from raykueue.text import did_you_mean

# A running Kueue acts within a second or two, and a new leader takes over within half a minute.
_PATIENCE = timedelta(seconds=60)


def unqueued_cause(cluster: Cluster, work: Work) -> Cause | None:
    obj, suspended = work.obj, work.state == State.SUSPENDED
    if borrows_a_cluster(obj) or is_child(obj):
        return None
    if not queue_of(obj) and not (suspended and _takes_unlabelled(cluster, work.namespace)):
        return _suspended_by_user(obj) if suspended else None
    if not cluster.list(resources.WORKLOADS).served:
        message = "Kueue is not installed, so nothing acts on its queue label."
        return Cause("KueueNotRunning", message, ("raykueue", "doctor"))
    if cause := out_of_reach(cluster, obj):
        return cause
    if not suspended:
        return None
    if cause := priority_problem(cluster, obj) or kueue_is_down(cluster):
        return cause
    cause = kueue_is_late(
        cluster, "It is suspended, and Kueue has made no Workload", created_at(obj)
    )
    if cause.name == "KueueNotRunning" and cluster.kueue_manages(work.namespace) is None:
        message = (
            "It is suspended, and Kueue has made no Workload. Kueue is not running, or does not "
            "manage this namespace or kind; its configuration is hidden from you."
        )
        return Cause("NoWorkload", message, ("raykueue", "doctor"))
    return cause


def out_of_reach(cluster: Cluster, obj: Obj) -> Cause | None:
    config, namespace, kind = cluster.kueue_config, namespace_of(obj), kind_of(obj)
    if not config:
        return None
    step = cluster.installed.edit_kueue_config
    if not config.integrates(kind):
        message = (
            f"Kueue does not manage {kind}s: ray.io/{kind.lower()} is not in its "
            "integrations.frameworks."
        )
        return Cause("KindNotManaged", message, step)
    if cluster.kueue_manages(namespace) is False:
        message = (
            f"Kueue does not manage namespace {namespace}: its managedJobsNamespaceSelector leaves "
            "it out, so Kueue resumes nothing there."
        )
        return Cause("NamespaceNotManaged", message, step)
    return None


def priority_problem(cluster: Cluster, obj: Obj) -> Cause | None:
    """Kueue makes no Workload until the class exists. The cause has no name if we cannot look."""
    resource, name = _priority_class(obj)
    if not name or name in cluster.named(resource):
        return None
    if not cluster.sees(resource):
        message = (
            f'Kueue makes no Workload unless the {resource.kind} "{name}" exists, and you may '
            "not look."
        )
        return Cause(None, message, ("get", resource.plural, name))
    hint = did_you_mean(name, cluster.named(resource)) or "."
    return Cause(
        "PriorityClassMissing",
        f'There is no {resource.kind} "{name}", so Kueue makes no Workload{hint}',
        EDIT,
    )


def kueue_is_down(cluster: Cluster) -> Cause | None:
    if not (deployment := cluster.installed.stopped_kueue):
        return None
    name, namespace = name_of(deployment), namespace_of(deployment)
    message = f"Kueue is not running: Deployment {namespace}/{name} has no pod available."
    return Cause("KueueNotRunning", message, ("describe", f"deployment/{name}", "-n", namespace))


def kueue_is_late(cluster: Cluster, what: str, since: datetime | None) -> Cause:
    if since and cluster.now - since > _PATIENCE:
        message = f"{what} in over a minute. Kueue is probably not running."
        return Cause(
            "KueueNotRunning", message, ("get", "pods", "-n", cluster.installed.kueue_namespace)
        )
    return Cause(
        "AwaitingKueue", f"{what} yet. If this lasts a minute, Kueue may not be running.", WATCH
    )


def _takes_unlabelled(cluster: Cluster, namespace: str) -> bool:
    return cluster.assumed_config.manages_unlabelled and bool(cluster.kueue_manages(namespace))


def _suspended_by_user(obj: Obj) -> Cause:
    paths = dict.fromkeys([("spec", "suspend"), ray_kind(obj).suspend])
    change, _ = apply_edits({}, [Edit(path, False) for path in paths if dig(obj, *path) is True])
    message = (
        "It has suspend: true and no queue label, so Kueue will not resume it. Resumed by hand, "
        "it runs outside quota."
    )
    return Cause("SuspendedByUser", message, merge_patch(THIS, change=json.dumps(change)))


def _priority_class(obj: Obj) -> tuple[Resource, str]:
    if name := label(obj, PRIORITY_CLASS_LABEL):
        return resources.WORKLOAD_PRIORITY_CLASSES, name
    names = (
        text_at(obj, *group, "template", "spec", "priorityClassName") for group in group_paths(obj)
    )
    return resources.PRIORITY_CLASSES, next(filter(None, names), "")
