"""This module has the labels and annotations that steer Kueue and queue defaulting."""

from raykueue.k8s.objects import Obj, annotation, label

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
QUEUE_LABEL_PATH = ("metadata", "labels", QUEUE_LABEL)
PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"
MAX_EXECUTION_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
PREBUILT_LABEL = "kueue.x-k8s.io/prebuilt-workload-name"
ELASTIC_ANNOTATION = "kueue.x-k8s.io/elastic-job"
ADMISSION_GATES_ANNOTATION = "kueue.x-k8s.io/admission-gated-by"
DEFAULT_QUEUE_ANNOTATION = "kueue.x-k8s.io/default-queue"
# A scale-up of an elastic job names the Workload that it replaces.
REPLACES_ANNOTATION = "kueue.x-k8s.io/workload-slice-replacement-for"
# A pod names its Workload.
WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"
CHILD_WEIGHT_ANNOTATION = "raykueue.io/default-child-weight"
IDLE_TIMEOUT_ANNOTATION = "raykueue.io/idle-timeout"
DEFAULT_LIMIT_ANNOTATION = "raykueue.io/default-time-limit"
MAX_LIMIT_ANNOTATION = "raykueue.io/max-time-limit"
PRIORITY_CLASSES_ANNOTATION = "raykueue.io/allowed-priority-classes"
WAIVER_ANNOTATION = "raykueue.io/waive"
SUBMITTER_ANNOTATION = "raykueue.io/submitted-by"
# For each of these, the nearest one up the cohort tree counts.
POLICY_ANNOTATIONS = (
    DEFAULT_LIMIT_ANNOTATION,
    MAX_LIMIT_ANNOTATION,
    PRIORITY_CLASSES_ANNOTATION,
    IDLE_TIMEOUT_ANNOTATION,
)
# The monitor puts it on a Workload that it deactivates.
RECLAIMED_ANNOTATION = "raykueue.io/idle-reclaimed"


def queue_of(obj: Obj) -> str:
    return label(obj, QUEUE_LABEL)


def is_marked_default(local_queue: Obj) -> bool:
    return annotation(local_queue, DEFAULT_QUEUE_ANNOTATION).lower() == "true"


def is_elastic(obj: Obj) -> bool:
    return annotation(obj, ELASTIC_ANNOTATION) == "true"


def labelled_limit(obj: Obj) -> int:
    """This gives the seconds of its time limit, or 0 if it has none that Kueue would take."""
    text = label(obj, MAX_EXECUTION_LABEL)[:63]
    return int(text) if text.isascii() and text.isdecimal() else 0
