"""Each object of the input, given to the checks of its kind."""

from collections.abc import Iterator

from kubectl_raykueue.formats.documents import Document
from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.manifests.outside_quota import makes_pods
from kubectl_raykueue.manifests.pod_groups import charge_groups
from kubectl_raykueue.manifests.proposal import Proposal
from kubectl_raykueue.manifests.ray_checks import check_ray
from kubectl_raykueue.manifests.work_checks import check_work
from raykueue.doctor.lints import QUEUE_KINDS
from raykueue.k8s import resources
from raykueue.k8s.faults import Fault, duplicate
from raykueue.k8s.objects import Obj, describe, kind_of, namespace_of, text_at
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.kueue.queue_validation import flavor_paths, validate_queue
from raykueue.ray.kinds import is_ray
from raykueue.ray.label_uses import CURRENT_KEY, SELECTING_KINDS, mentions_of
from raykueue.rules.review import Judge
from raykueue.rules.work import legacy_labels
from raykueue.text import listed


def check_documents(proposal: Proposal) -> list[CheckResult]:
    """Leave out the objects of other kinds that are not queued and have nothing wrong."""
    results = [_check_document(document, proposal) for document in proposal.objects]
    charge_groups(results, proposal.state)
    return list(filter(_is_worth_listing, results))


def _check_document(document: Document, proposal: Proposal) -> CheckResult:
    obj = proposal.objects[document]
    is_sound = not proposal.is_malformed(document)
    result = CheckResult(document, namespace_of(obj))
    if is_ray(obj):
        check_ray(result, obj, proposal, is_sound=is_sound)
    elif is_sound and any(resource.holds(obj) for resource in QUEUE_KINDS):
        _check_queue(result, obj, proposal)
    elif is_sound and makes_pods(obj):
        check_work(result, obj, proposal)
    elif kind_of(obj) in SELECTING_KINDS:
        result.take(proposal.admit(obj))
    result.add_faults(Judge.INPUT, [*proposal.faults[document], *_repeats(document)])
    if earlier := proposal.replaced.get(document):
        where = f"{earlier.file}:{earlier.first_line}"
        message = f"{where} also defines {describe(obj)}, and whichever is applied last wins"
        result.add(Judge.SETUP, "warning", ("metadata", "name"), message, "defined-twice")
    for path in mentions_of(obj):
        message = f"this names the legacy label; KubeRay's pods have {CURRENT_KEY}"
        result.add(legacy_labels.RULE.name, "warning", path, message)
    return result


def _is_worth_listing(result: CheckResult) -> bool:
    obj = result.document.obj
    is_always_listed = is_ray(obj) or is_cohort_member(obj) or resources.LOCAL_QUEUES.holds(obj)
    return bool(result.findings or result.stored or result.prediction or is_always_listed)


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
    result.take(proposal.admit(obj))
    refusals = validate_queue(obj, proposal.stored(obj), proposal.state.kueue.features)
    result.add_faults(Judge.KUEUE, refusals)
    result.add_findings(proposal.lints.faults(obj))
    if is_cohort_member(obj):
        for path in flavor_paths(obj):
            if shortage := proposal.shortages.get(text_at(obj, *path, "name")):
                result.add(Judge.FIT, "warning", path, shortage, "too-few-nodes")
