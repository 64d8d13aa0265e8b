"""What `check` has to say about an object that makes pods, and is not Ray's."""

from contextlib import suppress

from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.manifests.outside_quota import (
    TOPIC,
    are_parts_queued,
    gpu_paths,
    is_queued_kind,
    warn_of_gpus,
)
from kubectl_raykueue.manifests.proposal import Proposal
from kubectl_raykueue.manifests.ray_checks import QUEUE_UNKNOWN, check_ray
from raykueue.causes import Cause
from raykueue.forecast.forecaster import Start
from raykueue.k8s import resources
from raykueue.k8s.faults import out_of_range
from raykueue.k8s.objects import FieldPath, Obj, controller_of, describe, kind_of, text_at
from raykueue.k8s.quantities import BadQuantity
from raykueue.kinds.job import JOB_TEMPLATE, run_of_cron_job
from raykueue.kinds.pods import group_name, parent_of
from raykueue.kinds.registry import adapter_for, adapter_named, has_adapter
from raykueue.kueue.labels import QUEUE_LABEL, queue_of
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import as_child_of, is_ray
from raykueue.rules.review import Judge
from raykueue.rules.work import dashboard_auth
from raykueue.state.cluster_state import ClusterState
from raykueue.state.updates import namesake
from raykueue.views.submissions import Prediction

_NOT_COUNTED = "raykueue does not count it against its queue, so free quota may be overstated."
_UNKNOWN_KIND = "raykueue cannot tell what Kueue charges for this kind, so it is left out."
_PART_BY_PART = "Kueue queues each pod or job that it makes, and not the whole, so it is left out."
_HELD = Prediction(
    Start.NEVER,
    f"Kueue holds all work here (manageJobsWithoutQueueName), and it has no label {QUEUE_LABEL}.",
    Cause.LOCAL_QUEUE_MISSING,
)


def check_work(result: CheckResult, written: Obj, proposal: Proposal) -> None:
    if resources.CRON_JOBS.holds(written):
        _check_cron_job(result, written, proposal)
    elif not _is_part_of_other_work(written):
        _check_submission(result, written, proposal)


def _is_part_of_other_work(obj: Obj) -> bool:
    """Tell whether it is a child, such as an export has, for which its parent answers."""
    if resources.WORKLOADS.holds(obj):
        return False
    return bool(parent_of(obj) or adapter_named(text_at(controller_of(obj), "kind")))


def _check_cron_job(result: CheckResult, written: Obj, proposal: Proposal) -> None:
    why = f"its runs name no queue; put the label {QUEUE_LABEL} in its jobTemplate"
    _check_submission(result, run_of_cron_job(written), proposal, why)
    result.findings = [each._replace(path=(*JOB_TEMPLATE, *each.path)) for each in result.findings]
    result.changes = [each._replace(path=(*JOB_TEMPLATE, *each.path)) for each in result.changes]
    result.findings += (each for each in proposal.admit(written).findings if not each.is_of_runs)
    if queue_of(written) and not result.local_queue and not result.stored:
        result.add(Judge.SETUP, "warning", ("metadata", "labels", QUEUE_LABEL), why)


def _check_submission(result: CheckResult, written: Obj, proposal: Proposal, why: str = "") -> None:
    state = proposal.state
    live = namesake(state, written)
    written = written if live else adapter_for(written).as_defaulted(written)
    is_of_kueue = is_queued_kind(written, state)
    # Kueue gives the queue `default` to new work, and the rules then hold for it.
    obj = proposal.with_kueue_default(written) if is_of_kueue and not live else written
    # The rules go by a kind's name, which a kind of another group can have too.
    if has_adapter(obj) or not adapter_named(kind_of(obj)):
        result.take(outcome := proposal.admit(obj))
        obj = outcome.obj
    if resources.APP_WRAPPERS.holds(obj):
        _check_components(result, obj, proposal)
    queued = adapter_for(obj).as_queued(obj)
    queue = (
        text_at(obj, "spec", "queueName") if resources.WORKLOADS.holds(obj) else queue_of(queued)
    )
    if resources.PODS.holds(obj) and state.kueue_manages(result.namespace) is False:
        _check_unqueued(result, obj, state, f"Kueue does not manage namespace {result.namespace}")
    elif queue and is_of_kueue is not False:
        result.local_queue = queue
        # Its charge has the error of a bad quantity.
        with suppress(BadQuantity):
            refusals = adapter_for(obj).refusals(obj, live, state.kueue.features)
            result.add_faults(Judge.KUEUE, list(refusals))
        _check_queued(result, queued, state)
    elif resources.WORKLOADS.holds(obj):
        return
    elif state.is_offline and _wraps_ray(obj):
        # Offline, Ray is taken to be bound for a queue.
        result.without_queue = QUEUE_UNKNOWN
        result.charge(obj, state)
    elif is_of_kueue and state.config.manages_unlabelled and state.kueue_manages(result.namespace):
        if not live:
            result.add_prediction(_HELD)
    elif are_parts_queued(obj, state) and not (live and is_of_kueue):
        if queue or any(gpu_paths(obj)):
            _leave_out(result, _PART_BY_PART)
    elif is_of_kueue:
        _check_unqueued(result, obj, state, why)
    else:
        _check_unmanaged(result, obj, state, is_custom=is_of_kueue is None)


def _check_queued(result: CheckResult, obj: Obj, state: ClusterState) -> None:
    blueprint = adapter_for(obj).blueprint(obj)
    if blueprint and not state.get(*blueprint):
        is_absent = state.sees(blueprint.resource, blueprint.namespace or None)
        where = "the cluster" if is_absent else "what could be read"
        lack = (
            f'{blueprint.resource.kind} "{blueprint.name}" is neither in the input nor in {where}'
        )
        _leave_out(result, f"Its {lack}, so it cannot be charged. Give that with -f too.")
        return
    result.charge(obj, state)
    if not (any(pod_set.parts for pod_set in result.pod_sets) or resources.WORKLOADS.holds(obj)):
        result.stored, result.pod_sets = None, ()
    if result.pod_sets and resources.PODS.holds(obj) and group_name(obj):
        result.member, result.pod_group = obj, group_name(obj)
        result.stored, result.pod_sets = None, ()
    elif not (result.pod_sets or result.has_errors):
        _leave_out(
            result, "No pod template was found in it." if has_adapter(obj) else _UNKNOWN_KIND
        )
    elif len(result.pod_sets) > (most := state.kueue.features.most_pod_sets):
        message = f"it has {len(result.pod_sets)} pod sets, and a Workload can have {most}"
        result.add_faults(Judge.KUEUE, [out_of_range(("spec",), message)])


def _leave_out(result: CheckResult, message: str) -> None:
    result.is_left_out = True
    result.add_prediction(Prediction(None, message, assumptions=[_NOT_COUNTED]))


def _wraps_ray(obj: Obj) -> bool:
    return any(map(is_ray, components(obj).values()))


def _check_unqueued(result: CheckResult, obj: Obj, state: ClusterState, why: str) -> None:
    result.charge(obj, state)
    if not (warn_of_gpus(result, obj, state, why) or _wraps_ray(obj)):
        result.stored, result.pod_sets = None, ()
    elif result.stored and queue_of(obj):
        result.stored = None
        result.add_prediction(
            Prediction(None, "It runs outside quota.", Cause.NAMESPACE_NOT_MANAGED)
        )


def _check_unmanaged(
    result: CheckResult, obj: Obj, state: ClusterState, *, is_custom: bool
) -> None:
    why = f"Kueue does not manage {kind_of(obj)}s"
    if is_custom:
        why = "neither it nor its pods name a queue"
    elif has_adapter(obj):
        why += f": {adapter_for(obj).framework} is not in its integrations.frameworks"
    result.charge(obj, state)
    takes_gpus = warn_of_gpus(result, obj, state, why)
    if queue_of(obj) and result.stored:
        # Its prediction says that its kind is not managed.
        result.local_queue = queue_of(obj)
    elif queue_of(obj) and not takes_gpus:
        message = f"this does nothing, as {why}"
        result.add(Judge.SETUP, "warning", ("metadata", "labels", QUEUE_LABEL), message)
    elif not takes_gpus:
        result.stored, result.pod_sets = None, ()


def _check_components(result: CheckResult, wrapper: Obj, proposal: Proposal) -> None:
    charged = adapter_for(wrapper).pod_templates(wrapper)
    for path, inner in components(wrapper).items():
        if is_ray(inner):
            _check_wrapped_ray(result, path, as_child_of(wrapper, inner), proposal)
        asked = ((*path, *place) for place in gpu_paths(inner))
        missed = (place for place in asked if not any(place[: len(at)] == at for at in charged))
        if queue_of(wrapper) and (place := next(missed, None)):
            message = (
                "it would take these GPUs outside quota, as Kueue finds no pod set for them; "
                "declare one in the component's podSets"
            )
            result.add(Judge.SETUP, "warning", place, message, TOPIC)


def _check_wrapped_ray(result: CheckResult, path: FieldPath, obj: Obj, proposal: Proposal) -> None:
    child = CheckResult(result.document, result.namespace)
    check_ray(child, obj, proposal, is_sound=False)
    # The AppWrapper's controller makes it, and may.
    own = (each for each in child.findings if each.path != ("metadata", "ownerReferences"))
    result.findings += (finding._replace(path=(*path, *finding.path)) for finding in own)
    # Kueue reads the AppWrapper's template, and the sidecar is added to what is made from that.
    uncharged = f"in {describe(obj)}; Kueue charges an AppWrapper nothing for that sidecar"
    result.changes += (
        change._replace(path=(*path, *change.path), action=f"{change.action} {uncharged}")
        for change in child.changes
        if change.rule == dashboard_auth.RULE.name
    )
