"""Everything that `check` has to say about each object of its input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kubectl_raykueue.manifests.input_errors import ray_input_errors, unreadable
from kubectl_raykueue.manifests.proposal import Proposal
from kubectl_raykueue.sources.documents import BrokenFile, Document
from raykueue import resources
from raykueue.analysis.submissions import Prospect
from raykueue.faults import Fault
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.kueue.labels import queue_of
from raykueue.kueue.pod_sets import PodSet
from raykueue.objects import FieldPath, Obj, kind_of, namespace_of, text_at
from raykueue.quantity import BadQuantity
from raykueue.ray.kinds import KINDS, is_child, is_ray, path_in_cron_job, run_of
from raykueue.ray.kuberay_refusals import kuberay_refusals
from raykueue.ray.kueue_refusals import kueue_refusals
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.rules import default_queue, legacy_labels
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Change, Finding, Severity
from raykueue.state.arrivals import is_plain_work, templates_for

_QUEUE_UNKNOWN = Prospect(None, "Its queue is not known.")
_OUTSIDE_QUOTA = Prospect(None, "It gets no queue, and so runs outside quota.")


@dataclass
class Report:
    document: Document
    namespace: str = ""
    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    local_queue: str = ""
    pod_sets: Sequence[PodSet] = ()
    # As the API server would store it, if it is work that can be queued.
    stored: Obj | None = None
    # Its prospect if it turns out to have no queue.
    without_queue: Prospect = _OUTSIDE_QUOTA
    prospect: Prospect | None = None

    @property
    def is_refused(self) -> bool:
        return any(each.severity == "error" and each.rule != "fit" for each in self.findings)

    def add(self, rule: str, severity: Severity, path: FieldPath, message: str) -> None:
        self.findings.append(Finding(severity, path, message, rule=rule))

    def add_prospect(self, prospect: Prospect) -> None:
        self.prospect = prospect
        if prospect.start == "never":
            self.add(
                "fit", "error", (), f"it would never start ({prospect.cause}). {prospect.message}"
            )
        for caveat in prospect.caveats:
            self.add("fit", "warning", (), caveat)

    def add_faults(self, rule: str, faults: Iterable[Fault], lead: str = "") -> None:
        for path, message, certain in faults:
            if certain:
                self.add(rule, "error", path, lead + message)
            else:
                self.add(rule, "warning", path, message)


def broken_file_report(error: BrokenFile) -> Report:
    report = Report(Document(error.file, {}, None, error.line or 0))
    report.add("input", "error", (), error.problem)
    return report


def report_on(document: Document, obj: Obj, proposal: Proposal) -> Report | None:
    """None for an object of another kind that has nothing wrong with it."""
    report = Report(document, namespace_of(obj))
    if not (kind_of(obj) and text_at(obj, "apiVersion")):
        report.add(
            "input", "warning", (), "skipped: with no apiVersion or kind, kubectl would refuse it"
        )
    elif fault := unreadable(obj):
        report.add_faults("input", [fault])
    elif is_ray(obj):
        _check_ray(report, obj, proposal)
    elif is_cohort_member(obj) or resources.LOCAL_QUEUES.holds(obj):
        _take(report, proposal.admit(obj))
        return report
    elif kind_of(obj) in legacy_labels.APPLIES_TO - KINDS.keys():
        _take(report, proposal.admit(obj))
    if is_plain_work(obj) and not unreadable(obj):
        _check_plain(report, obj, proposal)
    return report if report.findings or report.stored or is_ray(obj) else None


def _take(report: Report, outcome: Outcome) -> None:
    # A change's warnings foretell Kueue's refusals, which are reported here as errors.
    foretold = {text for change in outcome.changes for text in change.warnings}
    report.findings += [each for each in outcome.findings if each.message not in foretold]
    report.changes += outcome.changes


def _check_plain(report: Report, written: Obj, proposal: Proposal) -> None:
    """A Job or a Workload is reported only if Kueue would queue it."""
    obj = proposal.with_kueue_default(written)
    if queue := queue_of(obj) if resources.JOBS.holds(obj) else text_at(obj, "spec", "queueName"):
        report.local_queue = queue
        _charge(report, obj, proposal)


def _check_ray(report: Report, written: Obj, proposal: Proposal) -> None:
    report.add_faults("input", ray_input_errors(written))
    if kind_of(written) == "RayCronJob":
        _check_submission(report, run_of(written), proposal)
        report.findings = [
            each._replace(path=path_in_cron_job(each.path)) for each in report.findings
        ]
    else:
        _check_submission(report, written, proposal)
    report.add_faults("kuberay", kuberay_refusals(written), "KubeRay refuses this: ")


def _check_submission(report: Report, submitted: Obj, proposal: Proposal) -> None:
    state, outcome = proposal.state, proposal.admit(submitted)
    offline = state.is_offline
    obj, kueue = outcome.obj, state.kueue.features
    _take(report, outcome)
    report.local_queue = queue_of(obj)
    for rule, error in () if offline else outcome.undecided.items():
        report.add(rule, "warning", (), f"not checked: {error}")
    # It must end up in some queue, though we cannot say which.
    awaits_queue = (
        offline
        or default_queue.NAME in (*outcome.undecided, *(each.rule for each in outcome.errors))
        or state.config.manages_unlabelled
    )
    is_queued = (awaits_queue or report.local_queue) and not is_child(obj)
    if is_queued and state.config.integrates(kind_of(obj)):
        report.add_faults("kueue", kueue_refusals(obj, kueue), "Kueue refuses this: ")
    for path, message, _ in [*open_dashboard_faults(obj), *proposal.exposures.faults(obj)]:
        report.add("dashboard-auth", "warning", path, message)
    report.without_queue = _QUEUE_UNKNOWN if awaits_queue else _OUTSIDE_QUOTA
    _charge(report, obj, proposal)


def _charge(report: Report, obj: Obj, proposal: Proposal) -> None:
    try:
        report.pod_sets = proposal.state.charge(
            report.namespace, templates_for(proposal.state, obj)
        )
    except BadQuantity as bad:
        report.add("input", "error", bad.path, bad.problem)
    if report.pod_sets and not is_child(obj):
        report.stored = obj
