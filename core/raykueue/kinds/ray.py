"""RayCluster, RayJob and RayService."""

from collections.abc import Iterator, Sequence

from raykueue.k8s.faults import Fault, required
from raykueue.k8s.objects import FieldPath, Obj, int_at, list_at, name_of, namespace_of
from raykueue.kinds.adapter import Adapter, Deadline, Maker, Status
from raykueue.kueue.features import Feature, Features
from raykueue.kueue.labels import ELASTIC_ANNOTATION, is_elastic
from raykueue.kueue.pod_sets import Template
from raykueue.ray.footprint import templates_of
from raykueue.ray.kinds import KINDS, group_paths, worker_paths
from raykueue.ray.status import has_ended, has_succeeded, job_status, ray_status, reports_running


class _Ray(Adapter):
    runs_to_an_end = False
    is_editable = True

    def kubectl_target(self, obj: Obj) -> tuple[str, ...]:
        return f"{self.kind.lower()}/{name_of(obj)}", "-n", namespace_of(obj)

    def status(self, obj: Obj) -> Status:
        return Status(ray_status(obj), reports_running(obj))

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        return [(*group, "template") for group in group_paths(obj)]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return templates_of(obj, kueue)

    def pod_makers(self, obj: Obj, children: Sequence[Obj]) -> list[Maker]:
        return [Maker("RayCluster", name_of(cluster)) for cluster in self.clusters(obj, children)]


class RayCluster(_Ray):
    is_reclaimable = True

    def clusters(self, obj: Obj, children: Sequence[Obj]) -> Sequence[Obj]:
        return [obj]

    def refusals(self, obj: Obj, live: Obj, kueue: Features) -> Iterator[Fault]:
        is_gated = kueue.has(Feature.ELASTIC_JOBS) and kueue.has(Feature.ELASTIC_RAY_CLUSTER)
        if not (is_gated and is_elastic(live) and is_elastic(obj)):
            return
        # The gate has the annotation's name. The head is in no list, and so keeps its own.
        for group in worker_paths(obj):
            path = *group, "template", "spec", "schedulingGates"
            if {"name": ELASTIC_ANNOTATION} not in list_at(obj, *path):
                message = (
                    f"add `- name: {ELASTIC_ANNOTATION}`; an elastic cluster must keep this gate, "
                    "which Kueue adds only on creation, and applying again drops it"
                )
                yield required(path, message)


class RayJob(_Ray):
    runs_to_an_end = True
    has_deadlines = True

    def status(self, obj: Obj) -> Status:
        status = job_status(obj)
        return Status(
            ray_status(obj),
            reports_running(obj),
            has_ended=has_ended(obj),
            has_succeeded=has_succeeded(obj),
            has_failed=status.deployment == "Failed",
            ended_at=status.ended_at,
        )

    def deadline(self, obj: Obj) -> Deadline | None:
        # KubeRay retries a failure, with the deadline anew, and never a deadline that has passed.
        seconds, status = int_at(obj, "spec", "activeDeadlineSeconds"), job_status(obj)
        retries = max(0, int_at(obj, "spec", "backoffLimit") - status.failures)
        return (
            Deadline(seconds, status.started_at, status.failures, retries) if seconds > 0 else None
        )

    def pod_makers(self, obj: Obj, children: Sequence[Obj]) -> list[Maker]:
        # The Job that submits it has its name.
        return [*super().pod_makers(obj, children), Maker("Job", name_of(obj))]


class RayService(_Ray):
    serves = True
    suspend_fields = (("spec", "suspend"), KINDS["RayService"].suspend)
