"""A rule that keeps Ray work from starting outside a queue by accident."""

from collections.abc import Iterator
from typing import NamedTuple

from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import Obj, controller_of, dig, dotted, map_at, name_of
from raykueue.k8s.patches import Edit
from raykueue.k8s.resources import RAY_CRON_JOBS
from raykueue.kueue.labels import (
    DEFAULT_QUEUE_ANNOTATION,
    QUEUE_LABEL,
    QUEUE_LABEL_PATH,
    is_marked_default,
    queue_of,
)
from raykueue.ray.kinds import KINDS, borrows_a_cluster, cron_job_of, is_child, ray_kind
from raykueue.ray.validation.kueue import missing_start_parameters, validate_for_kueue
from raykueue.rules.review import Audit, Change, Finding, Review, Rule, advice
from raykueue.rules.work.governance import queues_labelled_work
from raykueue.text import did_you_mean, listed


class Choice(NamedTuple):
    """A queue or a refusal. With neither, the object is left alone."""

    queue: str = ""
    refusal: str = ""
    kueue_would_pick: bool = False


def mutate(review: Review) -> Iterator[Change | Finding]:
    obj = review.obj
    if review.kind in ("LocalQueue", "RayCronJob") or queue_of(obj) or is_child(obj):
        return
    if review.old is not None:
        if _drops_label(review, review.old):
            yield _restoration(obj, review.old)
        return
    choice = _choose_queue(review)
    if choice.queue:
        warnings = [
            f"raykueue chose queue {choice.queue}; Kueue will refuse {fault}"
            for fault in _kueues_refusals(review)
        ]
        edits = [Edit(QUEUE_LABEL_PATH, choice.queue)]
        edits += (Edit(path, {}) for path in missing_start_parameters(obj))
        yield Change(QUEUE_LABEL_PATH, f"set the queue to {choice.queue}", edits, warnings)
    elif choice.kueue_would_pick:
        # Kueue's mutator comes next and would add `default`, hiding the fault from validation.
        yield Finding("error", QUEUE_LABEL_PATH, choice.refusal, backstop=True)


def validate(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    if review.kind == "LocalQueue":
        yield from advice(_second_default(review))
    elif review.kind == "RayCronJob":
        yield from advice(_cron_job_advice(review))
    elif is_child(obj):
        if old is None and not review.user.startswith("system:serviceaccount:"):
            owner = controller_of(obj)
            message = (
                f"Kueue takes this for a child of {owner.get('kind')} {owner.get('name')}, so it "
                "gets no Workload and runs outside quota; remove this to have it queued"
            )
            yield Finding("warning", ("metadata", "ownerReferences"), message)
    elif queue_of(obj):
        if old is None or queue_of(old) != queue_of(obj):
            yield from advice(_label_advice(review))
    elif old is not None and _drops_label(review, old):
        yield _missed(queue_of(old))
    elif old is None or borrows_a_cluster(old):
        choice = _choose_queue(review)
        if choice.refusal:
            yield Finding("error", QUEUE_LABEL_PATH, choice.refusal)
        elif choice.queue and old is None:
            yield _missed(choice.queue)
        elif choice.queue:
            message = (
                "a job with a cluster of its own needs a queue; create it anew, and it will get "
                f"{QUEUE_LABEL}: {choice.queue}"
            )
            yield Finding("error", QUEUE_LABEL_PATH, message)


def _choose_queue(review: Review) -> Choice:
    """Choose for a top-level object that has no queue label."""
    facts, namespace = review.facts, review.namespace
    if borrows_a_cluster(review.obj) or not facts.kueue_manages(namespace):
        return Choice()
    cron_job = cron_job_of(review.obj)
    if cron_job and (inherited := queue_of(facts.stored(RAY_CRON_JOBS, namespace, cron_job) or {})):
        return Choice(inherited)
    queues = facts.local_queues(namespace)
    if len(queues.marked_default) != 1:
        queues = facts.local_queues(namespace, confirmed=True)
    if queues.default or not queues.names:
        return Choice(queues.default or "")
    names = queues.marked_default or sorted(queues.names)
    fix = f'add "{QUEUE_LABEL}: {names[0]}" under metadata.labels'
    if queues.marked_default:
        refusal = (
            f"namespace {namespace} has several default LocalQueues ({listed(names, 20)}); {fix}, "
            f"or have an admin leave {DEFAULT_QUEUE_ANNOTATION} on only one"
        )
    else:
        refusal = (
            f"namespace {namespace} has no default LocalQueue, so name one of its queues "
            f"({listed(names, 20)}): {fix}"
        )
    return Choice(refusal=refusal, kueue_would_pick="default" in queues.names)


def _kueues_refusals(review: Review) -> list[Fault]:
    """Return what Kueue would refuse once this rule has given the object its queue."""
    mended = set(missing_start_parameters(review.obj))
    refusals = validate_for_kueue(review.obj, review.facts.kueue_features())
    return [fault for fault in refusals if fault.path not in mended]


def _drops_label(review: Review, old: Obj) -> bool:
    # Where Kueue will never resume the object, removing the label is the way out.
    return bool(queue_of(old)) and queues_labelled_work(review)


def _restoration(obj: Obj, old: Obj) -> Change:
    edits = [Edit(QUEUE_LABEL_PATH, queue_of(old))]
    kept = f"{QUEUE_LABEL}: {queue_of(old)}"
    suspend = ray_kind(obj).suspend
    if dig(old, *suspend) is True and dig(obj, *suspend) is not True:
        edits.append(Edit(suspend, value=True))
        kept += f" and {dotted(suspend)}: true"
    warning = f"raykueue kept {kept}, which this update dropped"
    return Change(QUEUE_LABEL_PATH, f"keep {kept}", edits, [warning])


def _missed(queue: str) -> Finding:
    message = (
        "raykueue's mutating webhook did not set the queue; try again, or add "
        f'"{QUEUE_LABEL}: {queue}" under metadata.labels'
    )
    return Finding("error", QUEUE_LABEL_PATH, message, backstop=True)


def _label_advice(review: Review) -> Iterator[Finding]:
    facts = review.facts
    namespace = review.namespace
    queue = queue_of(review.obj)
    if borrows_a_cluster(review.obj):
        return
    if not queues_labelled_work(review):
        message = f"Kueue does not manage namespace {namespace}; remove this label"
        yield Finding("warning", QUEUE_LABEL_PATH, message)
    elif queue not in facts.local_queues(namespace).names:
        names = facts.local_queues(namespace, confirmed=True).names
        if queue not in names:
            message = f'no LocalQueue "{queue}" in {namespace}{did_you_mean(queue, names)}'
            yield Finding("warning", QUEUE_LABEL_PATH, message)


def _cron_job_advice(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    if old is not None and old.get("spec") == obj.get("spec") and queue_of(old) == queue_of(obj):
        return
    choice = Choice(queue_of(obj)) if queue_of(obj) else _choose_queue(review)
    if choice.refusal:
        yield Finding(
            "warning", (), f"every run will be refused: {choice.refusal}", is_of_runs=True
        )
    elif choice.queue and queues_labelled_work(review):
        for fault in _kueues_refusals(review):
            message = f"Kueue will refuse every run; {fault.message}"
            yield Finding("warning", fault.path, message, is_of_runs=True)
    if queue_of(obj):
        yield from _label_advice(review)
    for part in ("labels", "annotations"):
        for key in map_at(obj, "metadata", part):
            if key.startswith("kueue.x-k8s.io/") and key != QUEUE_LABEL:
                yield Finding("warning", ("metadata", part, key), "its runs do not inherit this")


def _second_default(review: Review) -> Iterator[Finding]:
    if not is_marked_default(review.obj) or is_marked_default(review.old or {}):
        return
    marked = review.facts.local_queues(review.namespace, confirmed=True).marked_default
    if others := [name for name in marked if name != name_of(review.obj)]:
        message = (
            f"namespace {review.namespace} already has the default queue {listed(others)}; "
            "with several, unlabelled Ray objects are refused"
        )
        yield Finding("warning", (), message)


RULE = Rule("default-queue", (*KINDS, "LocalQueue"), validate, mutate, doctor_lists=Audit.NOTHING)
