"""The engine runs the rules under their modes, for the webhook, `check` and `doctor` alike."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from raykueue.k8s.objects import Obj, is_deleting
from raykueue.k8s.patches import Edit, WrongShape, apply_edits
from raykueue.kueue.labels import QUEUE_LABEL_PATH, is_multikueue_copy, queue_of
from raykueue.ray.kinds import path_in_cron_job, run_of
from raykueue.rules import (
    cohort_structure,
    dashboard_auth,
    default_queue,
    fair_sharing_weight,
    keeps_workload,
    kuberay_spec,
    legacy_labels,
    never_starts,
    priority_class,
    queue_policy,
    submitted_by,
    time_limit,
    true_owner,
)
from raykueue.rules.review import Change, FactsUnavailable, Finding, Review, waivers_of


class Rule(Protocol):
    NAME: str
    APPLIES_TO: frozenset[str]

    def mutate(self, review: Review) -> Iterator[Change | Finding]: ...

    def validate(self, review: Review) -> Iterator[Finding]: ...


RULES: tuple[Rule, ...] = (
    default_queue,
    fair_sharing_weight,
    legacy_labels,
    cohort_structure,
    kuberay_spec,
    dashboard_auth,
    queue_policy,
    time_limit,
    priority_class,
    true_owner,
    keeps_workload,
    submitted_by,
    never_starts,
)


class Outcome(Struct):
    obj: Obj
    patch: list[Obj] = []
    changes: list[Change] = []
    findings: list[Finding] = []
    # Rules in `enforce` that could not get their facts.
    undecided: dict[str, FactsUnavailable] = {}

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def mutate(review: Review) -> Outcome:
    outcome = _run(review, lambda rule, review: rule.mutate(review))
    # The write ends here, so this is the only chance to list every fault.
    return _validated(review, outcome) if outcome.errors else outcome


def validate(review: Review) -> Outcome:
    outcome = _run(review, lambda rule, review: rule.validate(review))
    if review.kind == "RayCronJob":
        outcome.findings += _denials_of_runs(review)
    return outcome


def _denials_of_runs(review: Review) -> Iterator[Finding]:
    """Warn of what a queue's policy would deny in each run, as nobody sees those denials."""
    cron_job, old = review.obj, review.old or {}
    is_same = old.get("spec") == cron_job.get("spec") and queue_of(old) == queue_of(cron_job)
    if is_same or is_deleting(cron_job) or not review.facts.has_policies():
        return
    run = run_of(cron_job)
    if queue := queue_of(cron_job):
        run = apply_edits(run, [Edit(QUEUE_LABEL_PATH, queue)])[0]
    # The RayCronJob is not stored yet, so the run must not be taken to inherit from it.
    run["metadata"].pop("ownerReferences")
    for error in admit(replace(review, kind="RayJob", obj=run, old=None, user="")).errors:
        warning = error._replace(
            severity="warning",
            path=path_in_cron_job(error.path),
            message=f"every run will be denied: {error.message}",
            is_of_runs=True,
        )
        is_of_policy = error.rule in (time_limit.NAME, priority_class.NAME)
        if is_of_policy and not warning.is_waived_by(waivers_of(cron_job)):
            yield warning


def admit(review: Review) -> Outcome:
    """This runs both phases, as the API server would."""
    return _validated(review, _run(review, lambda rule, review: rule.mutate(review)))


def _validated(review: Review, mutated: Outcome) -> Outcome:
    validated = validate(replace(review, obj=mutated.obj))
    findings = [
        finding._replace(backstop=False) for finding in mutated.findings + validated.findings
    ]
    return replace(
        mutated,
        findings=list(dict.fromkeys(findings)),
        undecided=validated.undecided | mutated.undecided,
    )


def _run(review: Review, phase: Callable[[Rule, Review], Iterable[Change | Finding]]) -> Outcome:
    outcome = Outcome(review.obj)
    if review.old is not None and (is_deleting(review.old) or is_deleting(review.obj)):
        return outcome
    # A change would put a copy out of step with its Workload, and MultiKueue would end both.
    is_copy = is_multikueue_copy(review.obj, review.facts.kueue_features())
    for rule in RULES:
        mode = review.settings.modes[rule.NAME]
        if mode == "off" or review.kind not in rule.APPLIES_TO:
            continue
        record = _enforce if mode == "enforce" else _rehearse
        try:
            for result in phase(rule, review):
                if not (is_copy and (isinstance(result, Change) or result.backstop)):
                    record(outcome, result._replace(rule=rule.NAME))
        except FactsUnavailable as error:
            if mode == "enforce":
                outcome.undecided[rule.NAME] = error
        if outcome.obj is not review.obj:
            # A later rule goes by the queue that an earlier one has chosen.
            review = replace(review, obj=outcome.obj)
    if outcome.findings and (waived := waivers_of(review.obj)):
        # Nobody can waive a denial.
        outcome.findings = [
            it for it in outcome.findings if it.severity == "error" or not it.is_waived_by(waived)
        ]
    return outcome


def _enforce(outcome: Outcome, result: Change | Finding) -> None:
    if isinstance(result, Finding):
        outcome.findings.append(result)
        return
    try:
        outcome.obj, patch = apply_edits(outcome.obj, result.edits)
    except WrongShape:
        return
    outcome.patch += patch
    outcome.changes.append(result)
    outcome.findings += [Finding("warning", (), text, rule=result.rule) for text in result.warnings]


def _rehearse(outcome: Outcome, result: Change | Finding) -> None:
    if isinstance(result, Change):
        if result.is_routine:
            return
        message = f"raykueue would {result.action}"
        outcome.findings.append(Finding("warning", (), message, rule=result.rule))
    elif result.severity == "warning":
        outcome.findings.append(result)
    elif not result.backstop:
        message = f"raykueue would deny this: {result.message}"
        outcome.findings.append(result._replace(severity="warning", message=message))
