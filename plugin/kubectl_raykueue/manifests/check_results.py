"""Everything that `check` has to say about each object of its input."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from kubectl_raykueue.formats.documents import BrokenFile, Document
from raykueue.causes import Cause
from raykueue.forecast.forecaster import Start
from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import FieldPath, Obj
from raykueue.k8s.quantities import BadQuantity
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.pod_sets import PodSet
from raykueue.ray.kinds import is_child
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Change, Finding, Judge, Severity, waivers_of
from raykueue.state.arrivals import templates_for
from raykueue.state.cluster_state import ClusterState
from raykueue.views.submissions import Prediction

_REFUSALS = {Judge.KUEUE: "Kueue refuses this: ", Judge.KUBERAY: "KubeRay refuses this: "}
# An error of theirs does not keep the object from being stored and queued.
_CANNOT_REFUSE = (Judge.FIT, Judge.SETUP, Judge.RAY)
OUTSIDE_QUOTA = Prediction(None, "It gets no queue, and so runs outside quota.")


@dataclass
class CheckResult:
    document: Document
    namespace: str = ""
    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    local_queue: str = ""
    pod_sets: Sequence[PodSet] = ()
    # As the API server would store it, if it is work that can be queued.
    stored: Obj | None = None
    # Its prediction if it turns out to have no queue.
    without_queue: Prediction = OUTSIDE_QUOTA
    prediction: Prediction | None = None
    # It is queued work of a kind whose pod sets are not known.
    is_left_out: bool = False
    # How many Workloads it has, each with those pod sets.
    replicas: int = 1
    # The pod as it would be stored, if it is queued with a group, and that group's name.
    member: Obj | None = None
    pod_group: str = ""
    # Its prediction, if the input alone shows that it gets no Workload.
    barred: Prediction | None = None

    @property
    def is_refused(self) -> bool:
        return any(map(_refuses, self.findings))

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def add(
        self, rule: str, severity: Severity, path: FieldPath, message: str, topic: str = ""
    ) -> None:
        self.findings.append(Finding(severity, path, message, rule=rule, topic=topic))

    def take(self, outcome: Outcome) -> None:
        # The changes are listed themselves, and the refusals that they foretell are errors here.
        self.findings += [finding for finding in outcome.findings if not finding.is_of_change]
        self.changes += outcome.changes

    def charge(self, obj: Obj, state: ClusterState) -> None:
        try:
            self.pod_sets = state.prices.charge(self.namespace, templates_for(state, obj))
        except BadQuantity as bad:
            self.add(Judge.INPUT, "error", bad.path, bad.problem)
        self.replicas = adapter_for(obj).workload_count(obj)
        if self.pod_sets and not is_child(obj):
            self.stored = obj

    def waive(self, names: Set[str]) -> None:
        # What would be refused stays an error, as no waiver makes the API server take it.
        names = names | waivers_of(self.document.obj)
        self.findings = [
            finding
            for finding in self.findings
            if _refuses(finding) or not finding.is_waived_by(names)
        ]

    def add_prediction(self, prediction: Prediction) -> None:
        self.prediction = prediction
        if prediction.cause == Cause.ALREADY_ENDED:
            # A repository that is applied again and again keeps its finished jobs.
            self.add(Judge.FIT, "warning", (), prediction.message, "already-ended")
        elif prediction.start == Start.NEVER:
            is_partial = prediction.replicas and prediction.replicas.starting
            who = "some of its replicas" if is_partial else "it"
            message = f"{who} would never start ({prediction.cause}). {prediction.message}"
            self.add(Judge.FIT, "error", (), message, "never")
        for caveat in prediction.assumptions:
            self.add(Judge.FIT, "warning", (), caveat, "assumption")

    def add_faults(self, judge: Judge, faults: Iterable[Fault]) -> None:
        lead = _REFUSALS.get(judge, "")
        self.add_findings(
            Finding("error", fault.path, lead + fault.message, rule=judge, fault=fault)
            if fault.certain
            else Finding("warning", fault.path, fault.message, rule=judge, fault=fault)
            for fault in faults
        )

    def add_findings(self, findings: Iterable[Finding]) -> None:
        # A field that already has an error gets no second one.
        refused = {finding.path for finding in self.findings if finding.severity == "error"}
        for finding in findings:
            if finding.severity == "warning" or finding.path not in refused:
                self.findings.append(finding)
            if finding.severity == "error":
                refused.add(finding.path)


def _refuses(finding: Finding) -> bool:
    return finding.severity == "error" and finding.rule not in _CANNOT_REFUSE


def broken_file_result(error: BrokenFile) -> CheckResult:
    result = CheckResult(Document(error.file, {}, None, error.line or 0))
    result.add(Judge.INPUT, "error", (), error.problem)
    return result
