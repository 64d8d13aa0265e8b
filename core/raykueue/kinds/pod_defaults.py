"""What the API server does to a Pod, and not to a template, before Kueue sees it."""

from msgspec.structs import replace

from raykueue.k8s.objects import FieldPath, Obj
from raykueue.kueue.pod_sets import Container, Template, read_template


def read_as_pod(obj: Obj, path: FieldPath, name: str, count: int) -> Template:
    """Return a template whose limits stand for missing requests, whatever a LimitRange says."""
    template = read_template(obj, path, name, count)
    return replace(
        template,
        containers=list(map(_defaulted, template.containers)),
        init_containers=list(map(_defaulted, template.init_containers)),
    )


def _defaulted(container: Container) -> Container:
    return replace(container, requests=container.limits | container.requests)
