"""A pod, and the state of each of its containers."""

from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from raykueue.k8s.objects import (
    NO_TIME,
    Condition,
    Obj,
    created_at,
    dig,
    int_at,
    is_deleting,
    list_at,
    map_at,
    name_of,
    namespace_of,
    read_condition,
    text_at,
    time_at,
)

# How the reasons begin with which a kubelet refuses a pod that the scheduler has sent it.
REJECTIONS = ("UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError", "OutOf")


class Exit(NamedTuple):
    code: int
    reason: str
    message: str
    at: datetime | None


class Waiting(NamedTuple):
    reason: str
    message: str


class Container(NamedTuple):
    """A container of which the kubelet has reported."""

    name: str
    image: str
    is_init: bool
    is_ready: bool
    restarts: int
    # At most one of these three is set.
    waiting: Waiting | None
    running_since: datetime | None
    exit: Exit | None
    previous_exit: Exit | None
    memory_limit: object


class Pod(Struct, frozen=True, eq=False, dict=True):
    """What every pod on a node needs is read at once, and the rest on first use."""

    obj: Obj
    namespace: str
    name: str
    node: str
    phase: str
    # What it does for its work, where its own labels do not say.
    role: str = ""

    @property
    def target(self) -> tuple[str, ...]:
        """The arguments by which kubectl is told to act on it."""
        return f"pod/{self.name}", "-n", self.namespace

    @cached_property
    def created(self) -> datetime:
        return created_at(self.obj) or NO_TIME

    @property
    def is_deleting(self) -> bool:
        return is_deleting(self.obj)

    @property
    def gone_by(self) -> datetime | None:
        """The end of its grace period."""
        return time_at(self.obj, "metadata", "deletionTimestamp")

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def takes_room(self) -> bool:
        return bool(self.node) and not self.has_ended

    @property
    def is_running(self) -> bool:
        return (self.takes_room or self.phase == "Running") and not self.is_deleting

    @property
    def is_up(self) -> bool:
        return self.phase == "Running" and not (self.unready or self.is_deleting)

    @property
    def ended_at(self) -> datetime | None:
        exits = (container.exit.at for container in self.containers if container.exit)
        return max(filter(None, exits), default=None) if self.has_ended else None

    @property
    def has_address(self) -> bool:
        return bool(text_at(self.obj, "status", "podIP"))

    @property
    def reason(self) -> str:
        """Why the kubelet has ended or refused the whole pod."""
        return text_at(self.obj, "status", "reason")

    @property
    def message(self) -> str:
        return text_at(self.obj, "status", "message")

    @cached_property
    def ready(self) -> Condition | None:
        return read_condition(self.obj, "Ready")

    @property
    def unready(self) -> Condition | None:
        return read_condition(self.obj, "Ready", "False")

    @property
    def disruption(self) -> Condition | None:
        return read_condition(self.obj, "DisruptionTarget")

    @cached_property
    def unschedulable(self) -> Condition | None:
        said = read_condition(self.obj, "PodScheduled", "False")
        return said if said and said.reason == "Unschedulable" else None

    @property
    def gates(self) -> list[str]:
        return [text_at(gate, "name") for gate in list_at(self.obj, "spec", "schedulingGates")]

    @property
    def main_container(self) -> str:
        return text_at(self.obj, "spec", "containers", 0, "name")

    @cached_property
    def containers(self) -> list[Container]:
        """Its init containers, and then the others."""
        return [
            *_containers(self.obj, "initContainers", "initContainerStatuses"),
            *_containers(self.obj, "containers", "containerStatuses"),
        ]

    @property
    def running_init_containers(self) -> list[Container]:
        """Those that keep it from starting."""
        waited_for = self.containers if self.phase == "Pending" else []
        return [each for each in waited_for if each.is_init and each.running_since]

    def container(self, name: str) -> Container | None:
        return next((container for container in self.containers if container.name == name), None)


def read_pod(obj: Obj) -> Pod:
    node, phase = text_at(obj, "spec", "nodeName"), text_at(obj, "status", "phase")
    return Pod(obj, namespace_of(obj), name_of(obj), node, phase)


def _containers(pod: Obj, specs: str, statuses: str) -> list[Container]:
    limits = {
        text_at(spec, "name"): dig(spec, "resources", "limits", "memory")
        for spec in list_at(pod, "spec", specs)
    }
    return [
        Container(
            name=text_at(status, "name"),
            image=text_at(status, "image"),
            is_init=specs == "initContainers",
            is_ready=dig(status, "ready") is True,
            restarts=int_at(status, "restartCount"),
            waiting=_waiting(dig(status, "state", "waiting")),
            running_since=_running_since(dig(status, "state", "running")),
            exit=_exit(map_at(status, "state", "terminated")),
            previous_exit=_exit(map_at(status, "lastState", "terminated")),
            memory_limit=limits.get(text_at(status, "name")),
        )
        for status in list_at(pod, "status", statuses)
    ]


def _waiting(state: Obj | None) -> Waiting | None:
    return None if state is None else Waiting(text_at(state, "reason"), text_at(state, "message"))


def _running_since(state: Obj | None) -> datetime | None:
    return None if state is None else time_at(state, "startedAt") or NO_TIME


def _exit(state: Obj) -> Exit | None:
    if not state:
        return None
    reason, message = text_at(state, "reason"), text_at(state, "message")
    return Exit(int_at(state, "exitCode"), reason, message, time_at(state, "finishedAt"))
