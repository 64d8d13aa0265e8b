"""A Workload that someone has written, and that stands for no job."""

from collections.abc import Sequence

from raykueue.k8s.objects import FieldPath, Obj, paths_in
from raykueue.kinds.adapter import Adapter
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template
from raykueue.kueue.workloads import read_workload


class BareWorkload(Adapter):
    is_editable = True

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        return [(*pod_set, "template") for pod_set in paths_in(obj, ("spec", "podSets"))]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        # The API server drops the status of what it creates.
        return read_workload(obj | {"status": {}}).templates()
