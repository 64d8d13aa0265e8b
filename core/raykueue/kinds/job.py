"""A batch Job (`pkg/controller/jobs/job`)."""

from collections.abc import Sequence

from msgspec.structs import replace

from raykueue.k8s.objects import FieldPath, Obj, annotation, int_at
from raykueue.kinds.adapter import Adapter
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template, read_template


class Job(Adapter):
    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        return [("spec", "template")]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return [job_template(obj)]


def job_template(job: Obj) -> Template:
    count = int_at(job, "spec", "parallelism", default=1)
    count = min(count, int_at(job, "spec", "completions", default=count))
    least = annotation(job, "kueue.x-k8s.io/job-min-parallelism")
    template = read_template(job, ("spec", "template"), "main", count)
    return replace(
        template, min_count=int(least) if least.isdecimal() and len(least) < 10 else None
    )
