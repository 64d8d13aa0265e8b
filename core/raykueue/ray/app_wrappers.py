"""What an AppWrapper wraps."""

from raykueue.k8s.objects import FieldPath, Obj, map_at, paths_in


def components(wrapper: Obj) -> dict[FieldPath, Obj]:
    paths = ((*component, "template") for component in paths_in(wrapper, ("spec", "components")))
    return {path: map_at(wrapper, *path) for path in paths}
