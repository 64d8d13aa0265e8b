"""The rules run under their modes, for the webhook, `check` and `doctor` alike."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from raykueue.k8s.objects import FieldPath, Obj, is_deleting, kind_of
from raykueue.k8s.patches import Edit, WrongShape, apply_edits
from raykueue.k8s.resources import CRON_JOBS
from raykueue.kinds.job import run_of_cron_job
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.labels import QUEUE_LABEL_PATH, queue_of
from raykueue.ray.kinds import path_in_cron_job, run_of
from raykueue.rules.facts import FactsUnavailable
from raykueue.rules.registry import RULES
from raykueue.rules.review import Change, Finding, Review, Rule, waivers_of
from raykueue.rules.work import parts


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
    outcome = _run(review, RULES, mutating=True)
    # The write ends here, so this is the only chance to list every fault.
    return _validated(review, RULES, outcome) if outcome.errors else outcome


def validate(review: Review, rules: Sequence[Rule] = RULES) -> Outcome:
    outcome = _run(review, rules, mutating=False)
    if review.kind in ("RayCronJob", CRON_JOBS.kind):
        outcome.findings += _denials_of_runs(review, rules)
    return outcome


def _denials_of_runs(review: Review, rules: Sequence[Rule]) -> Iterator[Finding]:
    """Warn of what a queue's policy would deny in each run, as nobody sees those denials."""
    cron_job, old = review.obj, review.old or {}
    is_same = old.get("spec") == cron_job.get("spec") and queue_of(old) == queue_of(cron_job)
    if is_same or is_deleting(cron_job) or not review.facts.state.hierarchy.has_policies:
        return
    run = _run_of_ray(cron_job) if review.is_of_ray else run_of_cron_job(cron_job)
    run = adapter_for(run).as_defaulted(run)
    of_policy = {rule.name for rule in rules if rule.is_of_policy}
    for error in admit(
        replace(review, kind=kind_of(run), obj=run, old=None, user=""), rules
    ).errors:
        warning = error._replace(
            severity="warning",
            path=_path_in_cron_job(review, error.path),
            message=f"every run will be denied: {error.message}",
            is_of_runs=True,
        )
        if error.rule in of_policy and not warning.is_waived_by(waivers_of(cron_job)):
            yield warning


def _run_of_ray(cron_job: Obj) -> Obj:
    run = run_of(cron_job)
    if queue := queue_of(cron_job):
        run = apply_edits(run, [Edit(QUEUE_LABEL_PATH, queue)])[0]
    # The RayCronJob is not stored yet, so the run must not be taken to inherit from it.
    run["metadata"].pop("ownerReferences")
    return run


def _path_in_cron_job(review: Review, path: FieldPath) -> FieldPath:
    return path_in_cron_job(path) if review.is_of_ray else ("spec", "jobTemplate", *path)


def admit(review: Review, rules: Sequence[Rule] = RULES) -> Outcome:
    """Run both phases, as the API server would."""
    return _validated(review, rules, _run(review, rules, mutating=True))


def _validated(review: Review, rules: Sequence[Rule], mutated: Outcome) -> Outcome:
    validated = validate(replace(review, obj=mutated.obj), rules)
    findings = [
        finding._replace(backstop=False) for finding in mutated.findings + validated.findings
    ]
    return replace(
        mutated,
        findings=list(dict.fromkeys(findings)),
        undecided=validated.undecided | mutated.undecided,
    )


def _run(review: Review, rules: Sequence[Rule], *, mutating: bool) -> Outcome:
    outcome = Outcome(review.obj)
    if review.old is not None and (is_deleting(review.old) or is_deleting(review.obj)):
        return outcome
    # A change would put a copy out of step with its Workload, and MultiKueue would end both.
    is_copy = parts.is_copy(review, review.obj)
    for rule in rules:
        mode = rule.mode_in(review.settings)
        phase = rule.mutate if mutating else rule.validate
        if not phase or mode == "off" or review.kind not in rule.kinds:
            continue
        record = _enforce if mode == "enforce" else _rehearse
        try:
            for result in phase(review):
                if not (is_copy and (isinstance(result, Change) or result.backstop)):
                    record(outcome, result._replace(rule=rule.name))
        except FactsUnavailable as error:
            if mode == "enforce":
                outcome.undecided[rule.name] = error
        if outcome.obj is not review.obj:
            # A later rule goes by the queue that an earlier one has chosen.
            review = replace(review, obj=outcome.obj)
    if outcome.findings and (waived := waivers_of(review.obj)):
        # Nobody can waive a denial.
        outcome.findings = [
            finding
            for finding in outcome.findings
            if finding.severity == "error" or not finding.is_waived_by(waived)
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
    outcome.findings += [
        Finding("warning", (), text, rule=result.rule, is_of_change=True)
        for text in result.warnings
    ]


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
