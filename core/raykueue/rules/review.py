"""This module says what a rule is given, and what it gives back."""

from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from raykueue.errors import RaykueueError
from raykueue.k8s.objects import FieldPath, Obj, annotation, dotted
from raykueue.k8s.patches import Edit
from raykueue.k8s.resources import Resource
from raykueue.kueue.cohorts import CohortMember
from raykueue.kueue.features import Features
from raykueue.kueue.labels import WAIVER_ANNOTATION
from raykueue.kueue.local_queues import NamespaceQueues
from raykueue.kueue.policies import QueuePolicy
from raykueue.kueue.workloads import Workload
from raykueue.rules.settings import RuleSettings

Severity = Literal["error", "warning"]


class FactsUnavailable(RaykueueError):
    """The cluster could not be asked. It never stands for "there is none"."""


class Facts(Protocol):
    """These are what rules may ask of the cluster. Each method may raise FactsUnavailable."""

    def local_queues(self, namespace: str, *, confirmed: bool = False) -> NamespaceQueues:
        """These may lag behind the cluster unless `confirmed`.

        There are none where Kueue is absent.
        """

    def kueue_manages(self, namespace: str) -> bool:
        """This is False only where Kueue's configuration is readable and leaves the
        namespace out.
        """

    def kueue_features(self) -> Features: ...

    def knows_kueue_config(self) -> bool: ...

    def stored(self, resource: Resource, namespace: str, name: str) -> Obj | None: ...

    def workloads(self, namespace: str, job_uid: str = "") -> Sequence[Workload]:
        """Return the Workloads of that job, or else all of the namespace's."""

    def cohort_parents(self) -> Mapping[str, str]:
        """This gives the name of each Cohort object, with that of its parent or an empty one."""

    def has_policies(self) -> bool:
        """This tells whether any ClusterQueue or Cohort has a policy. It may lag."""

    def policy_of(self, cluster_queue: str) -> QueuePolicy | None:
        """Return None if there is no such ClusterQueue."""

    def cohorts(self) -> Mapping[str, CohortMember]:
        """These may lag behind the cluster."""

    def why_it_never_starts(self, obj: Obj) -> str:
        """This is empty unless the object's queue is known never to have enough for it."""

    def serves_routes(self) -> bool: ...


class Review(Struct):
    kind: str
    namespace: str
    obj: Obj
    # None on CREATE.
    old: Obj | None
    facts: Facts
    settings: RuleSettings
    # Differs from one request to the next, for a rule that needs chance.
    nonce: str = ""
    # Who writes it. Empty for a person whose name is not known, as in `check`.
    user: str = ""
    # A snapshot keeps only some fields of the old object.
    is_old_whole: bool = True


class Finding(NamedTuple):
    severity: Severity
    path: FieldPath
    message: str
    # It only says that mutation did not happen, which `warn` mode expects.
    backstop: bool = False
    rule: str = ""
    # This tells it from others of its rule, where its field does not.
    topic: str = ""
    # It foretells what becomes of a RayCronJob's runs.
    is_of_runs: bool = False

    @property
    def name(self) -> str:
        """This stays the same when its wording or its place in a list changes."""
        fields = [step.rpartition("/")[2] for step in self.path if isinstance(step, str)]
        return "/".join(filter(None, [self.rule, self.topic or "".join(fields[-1:])]))

    def is_waived_by(self, names: Container[str]) -> bool:
        return self.name in names or self.rule in names

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.message}" if self.path else self.message


def waivers_of(obj: Obj) -> set[str]:
    return waivers_in(annotation(obj, WAIVER_ANNOTATION))


def waivers_in(*texts: str) -> set[str]:
    return {name for text in texts for name in text.replace(",", " ").split()}


class Change(NamedTuple):
    """A change is a set of edits that are made together or not at all."""

    path: FieldPath
    # Reads on from "raykueue would".
    action: str
    edits: Sequence[Edit]
    warnings: Sequence[str] = ()
    rule: str = ""
    # It is made to all work and affects none, so it is worth no warning and no log line.
    is_routine: bool = False
