"""A node, as its kubelet and its admins have left it."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from raykueue.k8s.objects import Obj, condition, dig, labels_of, list_at, map_at, name_of
from raykueue.k8s.quantities import amount_at


class Node(Struct, frozen=True, eq=False):
    name: str
    labels: Obj
    taints: Sequence[Obj]
    allocatable: Mapping[str, int]
    is_ready: bool
    is_cordoned: bool


def read_node(obj: Obj) -> Node:
    path = "status", "allocatable"
    return Node(
        name=name_of(obj),
        labels=labels_of(obj),
        taints=list_at(obj, "spec", "taints"),
        allocatable={name: amount_at(obj, (*path, name), name) or 0 for name in map_at(obj, *path)},
        is_ready=bool(condition(obj, "Ready")),
        is_cordoned=dig(obj, "spec", "unschedulable") is True,
    )
