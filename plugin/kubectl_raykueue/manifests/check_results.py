"""Everything that `check` has to say about each object of its input."""

from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field

from kubectl_raykueue.formats.documents import BrokenFile, Document
from kubectl_raykueue.manifests.proposal import Proposal
from raykueue.causes import Cause
from raykueue.doctor.lints import QUEUE_KINDS
from raykueue.forecast.forecaster import Start
from raykueue.k8s import resources
from raykueue.k8s.faults import Fault, duplicate
from raykueue.k8s.objects import FieldPath, Obj, describe, dig, kind_of, namespace_of, text_at
from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.kueue.labels import queue_of
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.queue_validation import flavor_paths, validate_queue
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import (
    as_child_of,
    borrows_a_cluster,
    is_child,
    is_ray,
    path_in_cron_job,
    run_of,
)
from raykueue.ray.label_uses import CURRENT_KEY, SELECTING_KINDS, mentions_of
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.ray.validation.kuberay import validate_for_kuberay
from raykueue.ray.validation.kueue import (
    validate_for_kueue,
    validate_for_multikueue,
    validate_update_for_kueue,
)
from raykueue.ray.validation.start import validate_start
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Change, Finding, Judge, Severity, waivers_of
from raykueue.rules.work import dashboard_auth, default_queue, legacy_labels
from raykueue.state.admission_checks import sends_elsewhere
from raykueue.state.arrivals import is_other_work, is_plain_work, templates_for
from raykueue.state.updates import namesake
from raykueue.text import listed
from raykueue.views.submissions import Prediction

_REFUSALS = {Judge.KUEUE: "Kueue refuses this: ", Judge.KUBERAY: "KubeRay refuses this: "}
# An error of theirs does not keep the object from being stored and queued.
_CANNOT_REFUSE = (Judge.FIT, Judge.SETUP, Judge.RAY)
_QUEUE_UNKNOWN = Prediction(None, "Its queue is not known.")
_OUTSIDE_QUOTA = Prediction(None, "It gets no queue, and so runs outside quota.")
_LEFT_OUT = Prediction(
    None,
    "raykueue cannot tell what Kueue charges for this kind, so it is left out.",
    assumptions=[
        "It is queued, and is not counted, so other work may find less room than is said."
    ],
)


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
    without_queue: Prediction = _OUTSIDE_QUOTA
    prediction: Prediction | None = None
    # It is queued work of a kind whose pod sets are not known.
    is_left_out: bool = False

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
            message = f"it would never start ({prediction.cause}). {prediction.message}"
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


def check_document(document: Document, proposal: Proposal) -> CheckResult | None:
    """Return None for an object of another kind that has nothing wrong with it."""
    obj = proposal.objects[document]
    is_sound = not proposal.is_malformed(document)
    result = CheckResult(document, namespace_of(obj))
    if is_ray(obj):
        _check_ray(result, obj, proposal, is_sound=is_sound)
    elif is_sound and any(resource.holds(obj) for resource in QUEUE_KINDS):
        _check_queue(result, obj, proposal)
    elif kind_of(obj) in SELECTING_KINDS:
        _take(result, proposal.admit(obj))
    if is_sound and is_plain_work(obj):
        _check_plain(result, obj, proposal)
    elif is_sound and is_other_work(obj) and (queue := queue_of(proposal.with_kueue_default(obj))):
        result.local_queue = queue
        result.is_left_out = True
        result.add_prediction(_LEFT_OUT)
    result.add_faults(Judge.INPUT, [*proposal.faults[document], *_repeats(document)])
    if earlier := proposal.replaced.get(document):
        where = f"{earlier.file}:{earlier.first_line}"
        message = f"{where} also defines {describe(obj)}, and whichever is applied last wins"
        result.add(Judge.SETUP, "warning", ("metadata", "name"), message, "defined-twice")
    for path in mentions_of(obj):
        message = f"this names the legacy label; KubeRay's pods have {CURRENT_KEY}"
        result.add(legacy_labels.RULE.name, "warning", path, message)
    is_always_listed = is_ray(obj) or is_cohort_member(obj) or resources.LOCAL_QUEUES.holds(obj)
    return result if result.findings or result.stored or is_always_listed else None


def _repeats(document: Document) -> Iterator[Fault]:
    paths = list(dict.fromkeys(document.repeated_keys))
    if outermost := [str(path[0]) for path in paths if len(path) == 1]:
        message = (
            f"the keys {listed(outermost)} are repeated, and kubectl drops all but the last; if "
            "these are two objects, put a line of --- between them"
        )
        yield duplicate((outermost[0],), message, certain=False)
    message = "this key is repeated, and kubectl keeps only the last"
    yield from (duplicate(path, message, certain=False) for path in paths if len(path) > 1)


def _check_queue(result: CheckResult, obj: Obj, proposal: Proposal) -> None:
    _take(result, proposal.admit(obj))
    refusals = validate_queue(obj, proposal.stored(obj), proposal.state.kueue.features)
    result.add_faults(Judge.KUEUE, refusals)
    result.add_findings(proposal.lints.faults(obj))
    if is_cohort_member(obj):
        for path in flavor_paths(obj):
            if shortage := proposal.shortages.get(text_at(obj, *path, "name")):
                result.add(Judge.FIT, "warning", path, shortage, "too-few-nodes")


def _take(result: CheckResult, outcome: Outcome) -> None:
    # The changes are listed themselves, and the refusals that they foretell are errors here.
    result.findings += [finding for finding in outcome.findings if not finding.is_of_change]
    result.changes += outcome.changes


def _check_plain(result: CheckResult, written: Obj, proposal: Proposal) -> None:
    # A Job, a Workload or an AppWrapper is charged only if Kueue would queue it.
    obj = proposal.with_kueue_default(written)
    is_workload = resources.WORKLOADS.holds(obj)
    result.local_queue = text_at(obj, "spec", "queueName") if is_workload else queue_of(obj)
    wrapped = components(obj) if resources.APP_WRAPPERS.holds(obj) else {}
    for path, inner in wrapped.items():
        if is_ray(inner):
            child = CheckResult(result.document, result.namespace)
            _check_ray(child, as_child_of(obj, inner), proposal, is_sound=False)
            # The AppWrapper's controller makes it, and may.
            owners = "metadata", "ownerReferences"
            own = (finding for finding in child.findings if finding.path != owners)
            result.findings += (finding._replace(path=(*path, *finding.path)) for finding in own)
    if result.local_queue or any(map(is_ray, wrapped.values())):
        _charge(result, obj, proposal)


def _check_ray(result: CheckResult, written: Obj, proposal: Proposal, *, is_sound: bool) -> None:
    if resources.RAY_CRON_JOBS.holds(written):
        # The webhook also foretells what becomes of the runs, and here a run is checked itself.
        own = [finding for finding in proposal.admit(written).findings if not finding.is_of_runs]
        _check_submission(result, run_of(written), proposal, is_sound=is_sound)
        told = {finding.path for finding in own}
        moved = (
            finding._replace(path=path_in_cron_job(finding.path)) for finding in result.findings
        )
        result.findings = own + [finding for finding in moved if finding.path not in told]
    else:
        _check_submission(result, written, proposal, is_sound=is_sound)
    # Where a value could not be read, the schema's word on it is the one that helps.
    unread = {fault.path for fault in proposal.faults[result.document] if dig(written, *fault.path)}
    unread.discard(("metadata", "name"))
    refusals = (fault for fault in validate_for_kuberay(written) if fault.path not in unread)
    result.add_faults(Judge.KUBERAY, refusals)


def _check_submission(
    result: CheckResult, submitted: Obj, proposal: Proposal, *, is_sound: bool
) -> None:
    state = proposal.state
    outcome = proposal.admit(submitted)
    obj, kueue = outcome.obj, state.kueue.features
    _take(result, outcome)
    result.local_queue = queue_of(obj)
    if not state.is_offline:
        for rule, error in outcome.undecided.items():
            result.add(rule, "warning", (), f"not checked: {error}")
    # It must end up in some queue, though we cannot say which.
    unmet = {*outcome.undecided, *(error.rule for error in outcome.errors)}
    awaits_queue = (
        state.is_offline or default_queue.RULE.name in unmet or state.config.manages_unlabelled
    )
    is_queued = (awaits_queue or result.local_queue) and not is_child(obj)
    if is_queued and state.kueue.queues_kind(kind_of(obj)):
        result.add_faults(Judge.KUEUE, validate_for_kueue(obj, kueue))
        local_queue = state.local_queues.get((result.namespace, result.local_queue))
        if local_queue and sends_elsewhere(state, local_queue.cluster_queue):
            result.add_faults(Judge.KUEUE, validate_for_multikueue(obj, kueue))
        if live := namesake(state, submitted):
            result.add_faults(Judge.KUEUE, validate_update_for_kueue(obj, live))
    for fault in [*open_dashboard_faults(obj), *proposal.exposures.faults(obj)]:
        result.add(dashboard_auth.RULE.name, "warning", fault.path, fault.message)
    result.without_queue = _QUEUE_UNKNOWN if awaits_queue else _OUTSIDE_QUOTA
    if is_sound:
        _charge(result, obj, proposal)
    if result.pod_sets and (result.local_queue or awaits_queue):
        result.add_findings(proposal.lints.faults(obj))
    if result.pod_sets or (is_sound and borrows_a_cluster(submitted)):
        bounds = state.prices.pricing_in(namespace_of(submitted)).container_bounds
        # Its schema, or its charge, has the error of a bad quantity.
        with suppress(BadQuantity):
            result.add_faults(Judge.RAY, list(validate_start(submitted, bounds.default)))


def _charge(result: CheckResult, obj: Obj, proposal: Proposal) -> None:
    try:
        result.pod_sets = proposal.state.prices.charge(
            result.namespace, templates_for(proposal.state, obj)
        )
    except BadQuantity as bad:
        result.add(Judge.INPUT, "error", bad.path, bad.problem)
    if result.pod_sets and not is_child(obj):
        result.stored = obj
