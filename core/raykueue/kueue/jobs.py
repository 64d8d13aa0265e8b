"""This module has the pod set that Kueue makes of a plain Job (`pkg/controller/jobs/job`)."""

from msgspec.structs import replace

from raykueue.k8s.objects import Obj, annotation, int_at
from raykueue.kueue.pod_sets import Template, read_template


def job_template(job: Obj) -> Template:
    count = int_at(job, "spec", "parallelism", default=1)
    count = min(count, int_at(job, "spec", "completions", default=count))
    least = annotation(job, "kueue.x-k8s.io/job-min-parallelism")
    template = read_template(job, ("spec", "template"), "main", count)
    return replace(
        template, min_count=int(least) if least.isdecimal() and len(least) < 10 else None
    )
