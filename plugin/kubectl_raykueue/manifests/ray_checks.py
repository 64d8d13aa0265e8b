"""What `check` has to say about a Ray object."""

from contextlib import suppress

from kubectl_raykueue.manifests.check_results import OUTSIDE_QUOTA, CheckResult
from kubectl_raykueue.manifests.outside_quota import warn_of_gpus
from kubectl_raykueue.manifests.proposal import Proposal
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, dig, kind_of, namespace_of
from raykueue.k8s.quantities import BadQuantity
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.labels import queue_of
from raykueue.ray.kinds import borrows_a_cluster, is_child, path_in_cron_job, run_of
from raykueue.ray.proxy import open_dashboard_faults
from raykueue.ray.validation.kuberay import validate_for_kuberay
from raykueue.ray.validation.kueue import (
    validate_for_kueue,
    validate_for_multikueue,
    validate_update_for_kueue,
)
from raykueue.ray.validation.start import validate_start
from raykueue.rules.review import Judge
from raykueue.rules.work import dashboard_auth, default_queue
from raykueue.state.admission_checks import sends_elsewhere
from raykueue.state.updates import namesake
from raykueue.views.submissions import Prediction

QUEUE_UNKNOWN = Prediction(None, "Its queue is not known.")


def check_ray(result: CheckResult, written: Obj, proposal: Proposal, *, is_sound: bool) -> None:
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
    result.take(outcome)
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
            result.add_faults(Judge.KUEUE, adapter_for(obj).refusals(obj, live, kueue))
    for fault in [*open_dashboard_faults(obj), *proposal.exposures.faults(obj)]:
        result.add(dashboard_auth.RULE.name, "warning", fault.path, fault.message)
    result.without_queue = QUEUE_UNKNOWN if awaits_queue else OUTSIDE_QUOTA
    if is_sound:
        result.charge(obj, proposal.state)
    is_told = any(finding.rule == default_queue.RULE.name for finding in result.findings)
    if result.stored and not (result.local_queue or awaits_queue or is_told):
        warn_of_gpus(result, obj, state)
    if result.pod_sets and (result.local_queue or awaits_queue):
        result.add_findings(proposal.lints.faults(obj))
    if result.pod_sets or (is_sound and borrows_a_cluster(submitted)):
        bounds = state.prices.pricing_in(namespace_of(submitted)).container_bounds
        # Its schema, or its charge, has the error of a bad quantity.
        with suppress(BadQuantity):
            result.add_faults(Judge.RAY, list(validate_start(submitted, bounds.default)))
