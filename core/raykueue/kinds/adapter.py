"""All that is particular to a kind of work, as in Kueue's `GenericJob`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import (
    Condition,
    FieldPath,
    Obj,
    dig,
    kind_of,
    name_of,
    read_condition,
    target_of,
    text_at,
)
from raykueue.k8s.resources import Resource
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template, read_template


class Status(NamedTuple):
    """What the kind's own operator reports."""

    # In the operator's own word. None until it has written a status.
    word: str | None = None
    is_running: bool = False
    has_ended: bool = False
    # An operator can call work complete that has neither succeeded nor failed.
    has_succeeded: bool = False
    has_failed: bool = False
    ended_at: datetime | None = None
    # Why it has failed, or why its pods cannot be made.
    failure: Condition | None = None
    refusal: str = ""
    # Those that an indexed Job will not try again, such as "1,3-5".
    failed_indexes: str = ""


class Deadline(NamedTuple):
    """A limit that the kind's own operator holds it to."""

    seconds: int
    # When this attempt began, how many have failed, and how many more may follow.
    began: datetime | None = None
    failures: int = 0
    retries: int = 0


class Maker(NamedTuple):
    """An object that makes pods, in the work's own namespace."""

    kind: str
    name: str


class Role(NamedTuple):
    """The pods that are made from one template, under the name of their pod set."""

    name: str
    template: FieldPath
    pods: int


class Blueprint(NamedTuple):
    """Another object, from which the work's pods are made."""

    resource: Resource
    name: str
    namespace: str


class Adapter:
    """The defaults are what holds for a kind of which nothing more is known."""

    # It finishes by itself. Other work runs until it is deleted.
    runs_to_an_end = True
    # It answers requests, so no queue's time limit applies to it.
    serves = False
    # Deactivating its Workload stops it, and keeps it for later.
    is_reclaimable = False
    # Its pod templates can be changed once it exists.
    is_editable = False
    # Kueue gates its pods, and does not suspend it.
    has_gated_pods = False
    # Something makes its pods again after an eviction.
    survives_eviction = True
    # Each replica is a Workload of its own.
    has_replicas = False
    # A change to its template replaces its pods in turn, and each new one is queued.
    rolls_out = False
    # It makes its pods itself and names them for itself, counts the ready ones, and fails once
    # it has lost too many.
    runs_its_own_pods = False
    # `deadline` may find one.
    has_deadlines = False
    # The label by which its pods name it, if there is one.
    pod_label = ""
    # The fields that hold it back.
    suspend_fields: Sequence[FieldPath] = (("spec", "suspend"),)

    def __init__(self, resource: Resource, *, framework: str = "", kind: str = "") -> None:
        self.resource = resource
        self.kind = kind or resource.kind
        # Its name in Kueue's `integrations.frameworks`.
        self.framework = framework or f"{resource.group}/{resource.kind.lower()}"

    def is_suspended(self, obj: Obj) -> bool:
        return any(dig(obj, *path) is True for path in self.suspend_fields)

    def status(self, obj: Obj) -> Status:
        return Status()

    def deadline(self, obj: Obj) -> Deadline | None:
        return None

    def retries_left(self, obj: Obj) -> int | None:
        """Return how many evicted pods it makes again before it fails, if that is known."""
        return None

    def needs_room_to_roll_out(self, obj: Obj) -> bool:
        """Tell whether an update stops no old pod until a new one is ready."""
        return False

    def kubectl_target(self, obj: Obj) -> tuple[str, ...]:
        return target_of(obj)

    def roles(self, obj: Obj) -> list[Role]:
        return []

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        """Return where its pod templates are, in the order in which Kueue looks for a priority."""
        return [role.template for role in self.roles(obj)]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        """Return the pod sets that Kueue would make of it, or none if that is not known."""
        return [read_template(obj, path, name, pods) for name, path, pods in self.roles(obj)]

    def workload_count(self, obj: Obj) -> int:
        """Return how many Workloads Kueue makes, each with those pod sets."""
        return 1

    def pod_priority_class(self, obj: Obj) -> str:
        """Return the PriorityClass that counts where it names no WorkloadPriorityClass."""
        paths = self.pod_templates(obj)
        names = (text_at(obj, *path, "spec", "priorityClassName") for path in paths)
        return next(filter(None, names), "")

    def as_defaulted(self, obj: Obj) -> Obj:
        """Return it with the labels that the API server gives it before any webhook sees it."""
        return obj

    def as_queued(self, obj: Obj) -> Obj:
        """Return it with the labels that Kueue goes by as its own."""
        return obj

    def blueprint(self, obj: Obj) -> Blueprint | None:
        return None

    def built_from(self, obj: Obj, blueprint: Obj) -> Obj:
        """Return the object, of any kind, whose pod sets Kueue takes for its own."""
        return obj

    def refusals(self, obj: Obj, live: Obj, kueue: Features) -> Iterable[Fault]:
        """Return what Kueue refuses in this kind alone. `live` is what it updates, if anything."""
        return ()

    def clusters(self, obj: Obj, children: Sequence[Obj]) -> Sequence[Obj]:
        """Return the RayClusters that it runs on, and that are its own."""
        return children

    def pod_makers(self, obj: Obj, children: Sequence[Obj]) -> list[Maker]:
        return [Maker(kind_of(obj), name_of(obj))]


def status_by_conditions(obj: Obj, succeeded: str, *, is_running: bool) -> Status:
    """Return the status of a kind that ends with that condition, or with `Failed`."""
    success, failure = read_condition(obj, succeeded), read_condition(obj, "Failed")
    if not (ending := failure or success):
        return Status(is_running=is_running)
    return Status(
        has_ended=True,
        has_succeeded=not failure,
        has_failed=bool(failure),
        ended_at=ending.since,
        failure=failure,
    )
