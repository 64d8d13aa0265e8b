"""The labels and annotations that steer Kueue and queue defaulting."""

from raykueue.k8s.objects import Obj, annotation, label
from raykueue.k8s.selectors import MAX_LABEL_VALUE
from raykueue.kueue.features import Feature, Features

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
QUEUE_LABEL_PATH = ("metadata", "labels", QUEUE_LABEL)
PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"
MAX_EXECUTION_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
# A label, and from Kueue v0.18 an annotation too.
PREBUILT_KEY = "kueue.x-k8s.io/prebuilt-workload-name"
MULTIKUEUE_ORIGIN_LABEL = "kueue.x-k8s.io/multikueue-origin"
# A Workload names its job.
JOB_UID_LABEL = "kueue.x-k8s.io/job-uid"
ELASTIC_ANNOTATION = "kueue.x-k8s.io/elastic-job"
ADMISSION_GATES_ANNOTATION = "kueue.x-k8s.io/admission-gated-by"
DEFAULT_QUEUE_ANNOTATION = "kueue.x-k8s.io/default-queue"
# A scale-up of an elastic job names the Workload that it replaces.
REPLACES_ANNOTATION = "kueue.x-k8s.io/workload-slice-replacement-for"
# A pod names its Workload.
WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"
# Kueue puts the first on each pod of work that it starts, and the second on a pod that it gates.
POD_SET_LABEL = "kueue.x-k8s.io/podset"
MANAGED_LABEL = "kueue.x-k8s.io/managed"
ADMISSION_GATE = "kueue.x-k8s.io/admission"
# A label, or from Kueue v0.18 an annotation.
POD_GROUP_KEY = "kueue.x-k8s.io/pod-group-name"
GROUP_SIZE_ANNOTATION = "kueue.x-k8s.io/pod-group-total-count"
FAST_ADMISSION_ANNOTATION = "kueue.x-k8s.io/pod-group-fast-admission"
SERVING_ANNOTATION = "kueue.x-k8s.io/pod-group-serving"
RETRIABLE_ANNOTATION = "kueue.x-k8s.io/retriable-in-group"
MIN_PARALLELISM_ANNOTATION = "kueue.x-k8s.io/job-min-parallelism"
CHILD_WEIGHT_ANNOTATION = "raykueue.io/default-child-weight"
IDLE_TIMEOUT_ANNOTATION = "raykueue.io/idle-timeout"
DEFAULT_LIMIT_ANNOTATION = "raykueue.io/default-time-limit"
MAX_LIMIT_ANNOTATION = "raykueue.io/max-time-limit"
PRIORITY_CLASSES_ANNOTATION = "raykueue.io/allowed-priority-classes"
WAIVER_ANNOTATION = "raykueue.io/waive"
SUBMITTER_ANNOTATION = "raykueue.io/submitted-by"
# The webhook puts it on work that comes before its queue, whose policy it cannot know yet.
UNJUDGED_ANNOTATION = "raykueue.io/awaits-policy"
# For each of these, the nearest one up the cohort tree counts.
POLICY_ANNOTATIONS = (
    DEFAULT_LIMIT_ANNOTATION,
    MAX_LIMIT_ANNOTATION,
    PRIORITY_CLASSES_ANNOTATION,
    IDLE_TIMEOUT_ANNOTATION,
)
# The monitor puts it on a Workload that it deactivates.
RECLAIMED_ANNOTATION = "raykueue.io/idle-reclaimed"
# The monitor puts these on a Workload that it will stop at its job's time limit, or has stopped.
STOPS_AT_ANNOTATION = "raykueue.io/stops-at"
LIMIT_REACHED_ANNOTATION = "raykueue.io/time-limit-reached"


def queue_of(obj: Obj) -> str:
    return label(obj, QUEUE_LABEL)


def is_marked_default(local_queue: Obj) -> bool:
    return annotation(local_queue, DEFAULT_QUEUE_ANNOTATION).lower() == "true"


def is_elastic(obj: Obj) -> bool:
    return annotation(obj, ELASTIC_ANNOTATION) == "true"


def labelled_limit(obj: Obj) -> int:
    text = label(obj, MAX_EXECUTION_LABEL)[:63]
    return int(text) if text.isascii() and text.isdecimal() else 0


def prebuilt_workload_of(obj: Obj, kueue: Features) -> str:
    """Return the name of a Workload that Kueue is to use, in place of making one."""
    noted = annotation(obj, PREBUILT_KEY)
    is_read = kueue.has(Feature.IDENTIFIER_ANNOTATIONS) or len(noted) > MAX_LABEL_VALUE
    return noted if noted and is_read else label(obj, PREBUILT_KEY)


def is_multikueue_copy(obj: Obj, kueue: Features) -> bool:
    return bool(label(obj, MULTIKUEUE_ORIGIN_LABEL) and prebuilt_workload_of(obj, kueue))
