"""This module has checks of existing objects against what the webhook guards in new ones."""

from collections.abc import Iterator

from raykueue.diagnosis.queued.never import why_it_never_starts
from raykueue.doctor.lints import Lints
from raykueue.doctor.results import Check, Symptom, namespaces_with_queues, unread
from raykueue.doctor.webhook import is_absent
from raykueue.forecast.forecaster import Forecaster
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, describe, kind_of, name_of, namespace_of, target_of
from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.cohorts import cycle_path
from raykueue.kueue.labels import DEFAULT_QUEUE_ANNOTATION
from raykueue.kueue.workloads import ENDED
from raykueue.ray.status import has_ended
from raykueue.rules import (
    cohort_structure,
    default_queue,
    engine,
    never_starts,
    priority_class,
    time_limit,
)
from raykueue.rules.review import Finding, Review, waivers_of
from raykueue.rules.settings import DEFAULT_MODES, RuleSettings
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.state.cluster_state import ClusterState
from raykueue.state.facts import StateFacts, webhook_skips
from raykueue.state.work import joined_work
from raykueue.text import listed

_RULED = (
    *resources.QUEUEABLE,
    resources.RAY_CRON_JOBS,
    resources.COHORTS,
    resources.CLUSTER_QUEUES,
)
_OF_POLICY = (time_limit.NAME, priority_class.NAME)


def _rules(state: ClusterState) -> Iterator[Symptom]:
    facts = StateFacts(state)
    under_cycles = {(node.kind, node.name) for node in Snapshot(state).walk() if node.cycle}
    for obj in (obj for resource in _RULED for obj in state.objects(resource).values()):
        namespace = namespace_of(obj)
        review = Review(kind_of(obj), namespace, obj, None, facts, _settings(state, obj))
        for finding in engine.validate(review).findings:
            # Its warnings are of queues that do not work. Those of the others are only advice.
            if finding.rule == cohort_structure.NAME:
                matters = (kind_of(obj), name_of(obj)) not in under_cycles
            else:
                is_of_policy = finding.rule in _OF_POLICY
                matters = finding.severity == "error" or (is_of_policy and finding.is_of_runs)
            if matters and not finding.is_waived_by(waivers_of(obj)):
                message = f"{describe(obj)}: {finding} [{finding.rule}]"
                yield Symptom("warning", message, ("edit", *target_of(obj)))
    forecaster = Forecaster(state)
    for work in joined_work(state, None):
        is_waived = never_starts.NAME in waivers_of(work.obj)
        if (
            work.waiting
            and not is_waived
            and (reason := why_it_never_starts(forecaster, work.waiting))
        ):
            message = f"{work.identity} will never start. {reason} [{never_starts.NAME}]"
            yield Symptom("warning", message, ("edit", *target_of(work.obj)))
    yield from unread(state, _RULED)


def _settings(state: ClusterState, obj: Obj) -> RuleSettings:
    """A rule in `warn` is run in full, to list what enforcing it would meet."""
    installed = (state.webhook.settings or RuleSettings()).modes
    is_exempt = has_ended(obj) or webhook_skips(state, namespace_of(obj))
    unapplied = (rule for rule in _OF_POLICY if is_exempt or installed[rule] == "off")
    # Work with no queue has a check of its own.
    return RuleSettings(DEFAULT_MODES | dict.fromkeys((*unapplied, default_queue.NAME), "off"))


def _setups(state: ClusterState) -> Iterator[Symptom]:
    state.require(resources.CLUSTER_QUEUES)
    lints = Lints(state)
    queues = (
        resources.COHORTS,
        resources.CLUSTER_QUEUES,
        resources.LOCAL_QUEUES,
        resources.FLAVORS,
    )
    objects = [
        obj
        for resource in (*queues, resources.RAY_CRON_JOBS)
        for obj in state.objects(resource).values()
    ]
    objects += (
        work.obj for work in joined_work(state, None) if work.queue and work.state not in ENDED
    )
    for obj in objects:
        try:
            faults = list(lints.faults(obj))
        except BadQuantity as error:
            faults = [Finding("error", error.path, error.problem, rule="input")]
        for finding in faults:
            if not finding.is_waived_by(waivers_of(obj)):
                message = f"{describe(obj)}: {finding} [{finding.name}]"
                yield Symptom("warning", message, ("edit", *target_of(obj)))


def _default_queues(state: ClusterState) -> Iterator[Symptom]:
    for namespace in namespaces_with_queues(state):
        queues = state.queues_in(namespace)
        if (queues.default and not is_absent(state)) or state.kueue_manages(namespace) is False:
            continue
        annotate = "annotate", "--overwrite", "-n", namespace, "localqueue"
        lead = f"Unlabelled Ray work is refused in namespace {namespace}, which has"
        if is_absent(state):
            # Kueue itself goes only by the name.
            if "default" not in queues.names and not state.config.manages_unlabelled:
                message = (
                    f"Ray work with no queue label runs outside quota in namespace {namespace}."
                )
                yield Symptom(
                    "warning", message, "Install the webhook, or add a LocalQueue named default."
                )
        elif marked := queues.marked_default:
            step = *annotate, *marked[1:], f"{DEFAULT_QUEUE_ANNOTATION}-"
            yield Symptom("error", f"{lead} several default queues: {listed(marked)}.", step)
        else:
            step = *annotate, min(queues.names), f"{DEFAULT_QUEUE_ANNOTATION}=true"
            yield Symptom("warning", f"{lead} no default queue.", step)


def _cycles(state: ClusterState) -> Iterator[Symptom]:
    state.require(resources.COHORTS)
    for root in Snapshot(state).roots:
        if root.cycle:
            message = f"Kueue schedules nothing under the Cohort cycle {cycle_path(root.cycle)}."
            yield Symptom("error", message, ("edit", f"cohort.{resources.KUEUE_GROUP}/{root.name}"))


CHECKS = [
    Check("rules", "No existing object breaks a rule.", _rules),
    Check("setups", "No queue or job is set up in a way that defeats its purpose.", _setups),
    Check("default-queues", "Every namespace with queues has one default.", _default_queues),
    Check("cohort-cycles", "No Cohorts form a cycle.", _cycles),
]
