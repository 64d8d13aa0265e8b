"""What a rule is, what it is given, and what it gives back."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from msgspec import Struct

from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import FieldPath, Obj, annotation, dotted
from raykueue.k8s.patches import Edit
from raykueue.k8s.quantities import NANO
from raykueue.kueue.labels import WAIVER_ANNOTATION
from raykueue.ray import proxy
from raykueue.ray.kinds import KINDS
from raykueue.rules.facts import Facts, FactsUnavailable

Severity = Literal["error", "warning"]


class RuleSettings(Struct, frozen=True):
    # By name, for the rules that are not left in their default mode.
    modes: Mapping[str, str] = {}
    default_weight_nanos: int = NANO
    proxy_image: str = proxy.DEFAULT_IMAGE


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

    @property
    def is_of_ray(self) -> bool:
        return self.kind in KINDS


class Judge(StrEnum):
    """Who stands in the place of a rule, in a finding that `check` or `doctor` makes itself."""

    INPUT = auto()
    KUEUE = auto()
    KUBERAY = auto()
    RAY = auto()
    SETUP = auto()
    FIT = auto()


class Finding(NamedTuple):
    severity: Severity
    path: FieldPath
    message: str
    # It only says that mutation did not happen, which `warn` mode expects.
    backstop: bool = False
    rule: str = ""
    # What tells it from others of its rule, where its field does not.
    topic: str = ""
    # It foretells what becomes of a cron job's runs.
    is_of_runs: bool = False
    # It tells of a change that was made.
    is_of_change: bool = False
    # The fault that it reports, if any, with its code and subject.
    fault: Fault | None = None

    @property
    def name(self) -> str:
        """The code by which it is waived, whatever its wording or its place in a list."""
        fields = [step.rpartition("/")[2] for step in self.path if isinstance(step, str)]
        return "/".join(filter(None, [self.rule, self.topic or "".join(fields[-1:])]))

    def is_waived_by(self, names: Container[str]) -> bool:
        return self.name in names or self.rule in names

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.message}" if self.path else self.message


def advice(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield warnings as far as the facts allow, as none is worth failing a write for."""
    with suppress(FactsUnavailable):
        yield from findings


def waivers_of(obj: Obj) -> set[str]:
    return waivers_in(annotation(obj, WAIVER_ANNOTATION))


def waivers_in(*texts: str) -> set[str]:
    return {name for text in texts for name in text.replace(",", " ").split()}


class Change(NamedTuple):
    """Edits that are made together or not at all."""

    path: FieldPath
    # Reads on from "raykueue would".
    action: str
    edits: Sequence[Edit]
    warnings: Sequence[str] = ()
    rule: str = ""
    # It is made to all work and affects none, so it is worth no warning and no log line.
    is_routine: bool = False


class Audit(Enum):
    """What `doctor` lists of a rule's findings on the objects that exist."""

    ERRORS = auto()
    # Its warnings are of things that do not work, where those of other rules are only advice.
    WARNINGS_TOO = auto()
    # `doctor` has a check of its own for the subject.
    NOTHING = auto()


class Rule(Struct, frozen=True):
    name: str
    kinds: Collection[str]
    validate: Callable[[Review], Iterable[Finding]]
    mutate: Callable[[Review], Iterable[Change | Finding]] | None = None
    default_mode: str = "enforce"
    # It holds work to its queue's policy, and so it matters only where the webhook applies it.
    is_of_policy: bool = False
    # `check` finds the same faults in a way of its own, and does not run the rule.
    check_has_its_own: bool = False
    doctor_lists: Audit = Audit.ERRORS
    # Its faults do harm in a namespace that the webhook skips, so `check` reports them there too.
    counts_where_skipped: bool = False

    def mode_in(self, settings: RuleSettings) -> str:
        return settings.modes.get(self.name, self.default_mode)
