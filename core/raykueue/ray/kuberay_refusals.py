"""What the KubeRay operator refuses (`controllers/ray/utils/validation.go`).

It does so after the object is stored, and so after Kueue has given it quota.
"""

from collections.abc import Iterator

from raykueue.faults import Fault
from raykueue.objects import FieldPath, Obj, dig, int_at, kind_of, list_at, map_at, name_of, text_at
from raykueue.ray.footprint import autoscales, submission_mode
from raykueue.ray.kinds import group_paths, head_path, ray_kind, worker_paths
from raykueue.selectors import DNS_1035_LABEL

GENERATED_SUFFIX_LENGTH = 5

_GATED_FIELDS = {
    "networkPolicy": "RayClusterNetworkPolicy",
    "tlsOptions": "RayClusterMTLS",
    "historyServerOptions": "RayClusterHistoryServer",
}


def kuberay_refusals(obj: Obj) -> Iterator[Fault]:
    kind = ray_kind(obj)
    yield from _name_faults(obj)
    if kind.job:
        yield from _job_faults(obj, kind.job)
    if dig(obj, *kind.cluster) is not None or not kind.job:
        yield from _group_faults(obj)
        yield from _worker_faults(obj)
    yield from _gated(obj)
    service_name = (*head_path(obj), "headService", "metadata", "name")
    if kind_of(obj) == "RayService" and text_at(obj, *service_name):
        yield Fault(service_name, "remove it; a RayService names its own head Service")


def _name_faults(obj: Obj) -> Iterator[Fault]:
    path, name = ("metadata", "name"), name_of(obj)
    if not name and (prefix := text_at(obj, "metadata", "generateName")):
        path, name = ("metadata", "generateName"), prefix + "x" * GENERATED_SUFFIX_LENGTH
    longest = ray_kind(obj).longest_name
    if len(name) > longest:
        yield Fault(path, f"shorten the name from {len(name)} characters to at most {longest}")
    elif not DNS_1035_LABEL.fullmatch(name):
        yield Fault(path, "use a name of lower-case letters, digits and dashes, first a letter")


def _group_faults(obj: Obj) -> Iterator[Fault]:
    for group in group_paths(obj):
        containers = (*group, "template", "spec", "containers")
        if not list_at(obj, *containers):
            yield Fault(containers, "add a container")
        if "labels" in map_at(obj, *group, "rayStartParams"):
            yield Fault((*group, "rayStartParams", "labels"), "move it to the group's own labels")


def _worker_faults(obj: Obj) -> Iterator[Fault]:
    names = set()
    for group in worker_paths(obj):
        name = text_at(obj, *group, "groupName")
        if not name:
            yield Fault((*group, "groupName"), "give the group a name")
        elif name in names:
            yield Fault((*group, "groupName"), f'rename it; another group is called "{name}"')
        names.add(name)
        least = int_at(obj, *group, "minReplicas")
        most = int_at(obj, *group, "maxReplicas", default=2**31 - 1)
        for field in ("minReplicas", "maxReplicas", "replicas"):
            if int_at(obj, *group, field) < 0:
                yield Fault((*group, field), "make it 0 or more")
        if least > most >= 0:
            yield Fault((*group, "minReplicas"), f"lower it from {least} to maxReplicas, {most}")
        if autoscales(obj) and dig(obj, *group, "suspend") is True:
            yield Fault((*group, "suspend"), "remove it; an autoscaled group cannot be suspended")


def _job_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    job, mode = map_at(obj, *at), submission_mode(obj)
    selector = map_at(job, "clusterSelector")
    shuts_down, suspended = job.get("shutdownAfterJobFinishes") is True, job.get("suspend") is True
    retries = int_at(job, "backoffLimit") > 0
    conflicts = [
        (suspended and not shuts_down, "suspend", "needs shutdownAfterJobFinishes: true"),
        (suspended and selector, "suspend", "cannot be used with clusterSelector"),
        (
            int_at(job, "ttlSecondsAfterFinished") > 0 and not shuts_down,
            "ttlSecondsAfterFinished",
            "needs shutdownAfterJobFinishes: true",
        ),
        (
            shuts_down and list_at(job, "deletionStrategy", "deletionRules"),
            "deletionStrategy",
            "deletionRules cannot be used with shutdownAfterJobFinishes",
        ),
        (
            not selector and job.get("rayClusterSpec") is None,
            "rayClusterSpec",
            "add it, or a clusterSelector",
        ),
        (
            selector and not text_at(selector, "ray.io/cluster"),
            "clusterSelector",
            "name the cluster under the key ray.io/cluster",
        ),
        (selector and mode == "SidecarMode", "clusterSelector", "cannot be used in SidecarMode"),
        (selector and retries, "backoffLimit", "cannot be used with clusterSelector"),
        (
            mode == "InteractiveMode" and retries,
            "backoffLimit",
            "cannot be used in InteractiveMode",
        ),
        *(
            (mode == "SidecarMode" and job.get(field), field, "cannot be used in SidecarMode")
            for field in ("submitterPodTemplate", "submitterConfig")
        ),
    ]
    yield from (Fault((*at, field), message) for holds, field, message in conflicts if holds)


def _gated(obj: Obj) -> Iterator[Fault]:
    cluster = ray_kind(obj).cluster
    needs: dict[FieldPath, str] = {
        (*cluster, field): gate
        for field, gate in _GATED_FIELDS.items()
        if dig(obj, *cluster, field) is not None
    }
    if dig(obj, *(backend := (*cluster, "gcsFaultToleranceOptions", "backend"))) == "rocksdb":
        needs[backend] = "GCSFaultToleranceEmbeddedStorage"
    if kind_of(obj) == "RayCronJob":
        needs["kind",] = "RayCronJob"
    for path, gate in needs.items():
        yield Fault(path, f"needs KubeRay's feature gate {gate}, which is off by default", False)
