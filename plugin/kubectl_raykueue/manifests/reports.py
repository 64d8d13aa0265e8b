"""Everything that `check` has to say about each object of its input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kubectl_raykueue.dashboards import published_faults
from kubectl_raykueue.manifests.forecast import Forecast, forecast
from kubectl_raykueue.manifests.proposal import Proposal, is_holder
from kubectl_raykueue.manifests.slips import ray_slips, unreadable
from kubectl_raykueue.reading.documents import BrokenFile, Document
from raykueue import resources
from raykueue.faults import Fault
from raykueue.kueue.labels import queue_of
from raykueue.kueue.pod_sets import PodSet
from raykueue.objects import (
    FieldPath,
    Obj,
    kind_of,
    namespace_of,
    text_at,
)
from raykueue.quantity import BadQuantity
from raykueue.ray.footprint import templates_of
from raykueue.ray.kinds import (
    KINDS,
    borrows_a_cluster,
    is_child,
    is_ray,
    path_in_cron_job,
    run_of,
)
from raykueue.ray.kuberay_refusals import kuberay_refusals
from raykueue.ray.kueue_refusals import kueue_refusals
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.rules import default_queue, legacy_labels
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Change, Finding, Severity


@dataclass
class Report:
    document: Document
    namespace: str = ""
    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    local_queue: str = ""
    pod_sets: Sequence[PodSet] = ()
    forecast: Forecast | None = None

    @property
    def is_refused(self) -> bool:
        return any(each.severity == "error" and each.rule != "fit" for each in self.findings)

    def add(self, rule: str, severity: Severity, path: FieldPath, message: str) -> None:
        self.findings.append(Finding(severity, path, message, rule=rule))

    def add_faults(self, rule: str, lead: str, faults: Iterable[Fault]) -> None:
        for path, message, certain in faults:
            self.add(
                rule,
                "error" if certain else "warning",
                path,
                lead + message if certain else message,
            )


def broken_file_report(error: BrokenFile) -> Report:
    report = Report(Document(error.file, {}, None, error.line or 0))
    report.add("input", "error", (), error.problem)
    return report


def report_on(document: Document, proposal: Proposal, offline: bool) -> Report | None:
    """None for an object of another kind that has nothing wrong with it."""
    obj = proposal.placed(document.obj)
    report = Report(document, namespace_of(obj))
    if not (kind_of(obj) and text_at(obj, "apiVersion")):
        report.add(
            "input", "warning", (), "skipped: with no apiVersion or kind, kubectl would refuse it"
        )
    elif slip := unreadable(obj):
        report.add_faults("input", "", [slip])
    elif is_ray(obj):
        _check_ray(report, obj, proposal, offline)
    elif is_holder(obj) or resources.LOCAL_QUEUES.holds(obj):
        _take(report, proposal.admit(obj))
        return report
    elif kind_of(obj) in legacy_labels.APPLIES_TO - KINDS.keys():
        _take(report, proposal.admit(obj))
    return report if report.findings or is_ray(obj) else None


def _take(report: Report, outcome: Outcome) -> None:
    # A change's warnings foretell Kueue's refusals, which are reported here as errors.
    foretold = {text for change in outcome.changes for text in change.warnings}
    report.findings += [each for each in outcome.findings if each.message not in foretold]
    report.changes += outcome.changes


def _check_ray(report: Report, written: Obj, proposal: Proposal, offline: bool) -> None:
    cluster, is_cron = proposal.cluster, kind_of(written) == "RayCronJob"
    outcome = proposal.admit(run_of(written) if is_cron else written)
    obj = outcome.obj
    _take(report, outcome)
    report.local_queue = queue_of(obj)
    if not offline:
        for rule, error in outcome.undecided.items():
            report.add(rule, "warning", (), f"not checked: {error}")
    needs_a_queue = any(each.rule == default_queue.NAME for each in outcome.errors)
    is_bound = not (is_child(obj) or borrows_a_cluster(obj)) and bool(
        offline
        or queue_of(obj)
        or needs_a_queue
        or outcome.undecided
        or cluster.assumed_config.manages_unlabelled
    )
    report.add_faults("input", "", ray_slips(written))
    if is_bound and cluster.assumed_config.integrates(kind_of(obj)):
        report.add_faults(
            "kueue", "Kueue refuses this: ", kueue_refusals(obj, cluster.installed.kueue_abilities)
        )
    exposures = [*open_dashboard_faults(obj), *published_faults(proposal.objects, obj, ())]
    for path, message, _ in exposures:
        report.add("dashboard-auth", "warning", path, message)
    try:
        templates = templates_of(obj, cluster.installed.kueue_abilities.charges_sidecars)
        report.pod_sets = cluster.charge(report.namespace, templates)
    except BadQuantity as error:
        report.add("input", "error", error.path, error.problem)
    if report.pod_sets and not is_child(obj):
        _add_forecast(
            report,
            forecast(cluster, obj, report.pod_sets, offline or (is_bound and not queue_of(obj))),
        )
    if is_cron:
        report.findings = [
            each._replace(path=path_in_cron_job(each.path)) for each in report.findings
        ]
    report.add_faults("kuberay", "KubeRay refuses this: ", kuberay_refusals(written))


def _add_forecast(report: Report, result: Forecast) -> None:
    report.forecast = result
    if result.when == "never":
        report.add("fit", "error", (), f"it would never start ({result.cause}). {result.message}")
    for caveat in result.caveats:
        report.add("fit", "warning", (), caveat)
