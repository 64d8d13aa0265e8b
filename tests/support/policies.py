"""A cohort with a policy, work for it, and merge patches."""

from raykueue.kueue import labels
from tests.support import builders as b
from tests.support import scenes as s

LIMIT, WHO = labels.MAX_EXECUTION_LABEL, labels.SUBMITTER_ANNOTATION
DEFAULT, MOST = labels.DEFAULT_LIMIT_ANNOTATION, labels.MAX_LIMIT_ANNOTATION
CLASSES, UNJUDGED = labels.PRIORITY_CLASSES_ANNOTATION, labels.UNJUDGED_ANNOTATION
POLICY = {DEFAULT: "1h", MOST: "8h", CLASSES: "low, normal"}


def set_up(cohort=POLICY, queue=None):
    return [
        b.cohort("top", annotations=cohort),
        b.cohort("org", "top"),
        b.with_metadata(s.queue("cq", 4), annotations=queue or {}),
        b.local_queue("main", "team", "cq", default="true"),
        b.cluster_queue("free"),
        b.local_queue("free", "team", "free"),
    ]


def job(limit=None, priority=None, pods=None, queue="main", kind="RayJob", who=None, **spec):
    given = {key: it for key, it in {LIMIT: limit, b.PRIORITY: priority}.items() if it}
    groups = [b.group(template=b.pod_template(**{"priorityClassName": pods} if pods else {}))]
    notes = {WHO: who} if who else None
    return b.ray(kind, queue=queue, groups=groups, labels=given, annotations=notes, **spec)


def patched(obj, patch):
    if not isinstance(patch, dict):
        return patch
    merged = obj if isinstance(obj, dict) else {}
    merged = merged | {key: patched(merged.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


def spec(**fields):
    return {"spec": fields}


def metadata(**fields):
    return {"metadata": fields}
