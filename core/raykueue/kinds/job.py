"""A batch Job (`pkg/controller/jobs/job`), which may be a run of a CronJob."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from raykueue.k8s.faults import Fault, out_of_range
from raykueue.k8s.objects import (
    Obj,
    annotation,
    display_name,
    int_at,
    labels_of,
    list_at,
    map_at,
    namespace_of,
    read_condition,
    text_at,
    time_at,
)
from raykueue.kinds.adapter import Adapter, Deadline, Role, Status, status_by_conditions
from raykueue.kueue.features import Features
from raykueue.kueue.labels import MIN_PARALLELISM_ANNOTATION
from raykueue.kueue.pod_sets import Template
from raykueue.ray.pods import JOB_NAME_LABEL

JOB_TEMPLATE = "spec", "jobTemplate"
INDEX_LABEL = "batch.kubernetes.io/job-completion-index"


class Job(Adapter):
    runs_its_own_pods = True
    has_deadlines = True
    pod_label = JOB_NAME_LABEL

    def status(self, obj: Obj) -> Status:
        is_running = int_at(obj, "status", "ready") > 0
        status = status_by_conditions(obj, "Complete", is_running=is_running)
        if not status.has_succeeded and (doomed := read_condition(obj, "FailureTarget")):
            # It is called failed only once its pods have gone, which takes long on a dead node.
            status = status._replace(has_failed=True, failure=doomed)
        return status._replace(failed_indexes=text_at(obj, "status", "failedIndexes"))

    def deadline(self, obj: Obj) -> Deadline | None:
        # It counts from the last time that the Job was resumed, over all of its pods.
        seconds = int_at(obj, "spec", "activeDeadlineSeconds")
        began = None if self.is_suspended(obj) else time_at(obj, "status", "startTime")
        return Deadline(seconds, began) if seconds > 0 else None

    def retries_left(self, obj: Obj) -> int | None:
        limit = int_at(obj, "spec", "backoffLimit", default=-1)
        rules = list_at(obj, "spec", "podFailurePolicy", "rules")
        if limit < 0 or any(text_at(rule, "action") == "Ignore" for rule in rules):
            return None
        return limit - int_at(obj, "status", "failed")

    def roles(self, obj: Obj) -> list[Role]:
        return [Role("main", ("spec", "template"), pods_at_once(obj))]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        least = annotation(obj, MIN_PARALLELISM_ANNOTATION)
        [template] = super().pod_sets(obj, kueue)
        is_number = least.isdecimal() and len(least) < 10
        return [replace(template, min_count=int(least) if is_number else None)]

    def as_defaulted(self, obj: Obj) -> Obj:
        labels = labels_of(obj) or labels_of(map_at(obj, "spec", "template"))
        return obj | {"metadata": map_at(obj, "metadata") | {"labels": labels}} if labels else obj

    def refusals(self, obj: Obj, live: Obj, kueue: Features) -> Iterator[Fault]:
        if annotation(obj, MIN_PARALLELISM_ANNOTATION):
            [template] = self.pod_sets(obj, kueue)
            if not 0 < (template.min_count or 0) < template.count:
                path = "metadata", "annotations", MIN_PARALLELISM_ANNOTATION
                message = f"make it above 0 and below the {template.count} that run at once"
                yield out_of_range(path, message)


def run_of_cron_job(cron_job: Obj) -> Obj:
    """Return the Job that it makes, which has the labels of its template and none of its own."""
    template = map_at(cron_job, *JOB_TEMPLATE)
    # Kubernetes adds the scheduled time, in minutes.
    named = {"name": f"{display_name(cron_job)}-00000000", "namespace": namespace_of(cron_job)}
    metadata = map_at(template, "metadata") | named
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": map_at(template, "spec"),
    }


def pods_at_once(job: Obj) -> int:
    count = int_at(job, "spec", "parallelism", default=1)
    return min(count, int_at(job, "spec", "completions", default=count))
