"""A node, as its kubelet and its admins have left it."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from raykueue.k8s.objects import Obj, condition, dig, labels_of, list_at, map_at, name_of, time_at
from raykueue.k8s.quantities import amount_at

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


class Node(Struct, frozen=True, eq=False):
    name: str
    labels: Obj
    taints: Sequence[Obj]
    allocatable: Mapping[str, int]
    is_ready: bool
    is_cordoned: bool
    down_since: datetime | None = None

    @property
    def is_out_of_service(self) -> bool:
        return any(dig(taint, "key") == OUT_OF_SERVICE for taint in self.taints)

    @property
    def why_out(self) -> str:
        """Why it takes no new pod, or nothing if it takes them."""
        if not self.is_ready:
            return "not ready"
        if self.is_out_of_service:
            return "tainted out-of-service"
        return "cordoned" if self.is_cordoned else ""


def read_node(obj: Obj) -> Node:
    path = "status", "allocatable"
    down = condition(obj, "Ready", "Unknown") or condition(obj, "Ready", "False")
    return Node(
        name=name_of(obj),
        labels=labels_of(obj),
        taints=list_at(obj, "spec", "taints"),
        allocatable={name: amount_at(obj, (*path, name), name) or 0 for name in map_at(obj, *path)},
        is_ready=bool(condition(obj, "Ready")),
        is_cordoned=dig(obj, "spec", "unschedulable") is True,
        down_since=time_at(down, "lastTransitionTime"),
    )
