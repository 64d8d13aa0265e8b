"""Work of the kinds that are not Ray's, as its owner would write it."""

from tests.support import builders as b

GROUP = "kueue.x-k8s.io/pod-group-name"
GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"


def _labels(queue, labels):
    return ({b.QUEUE: queue} if queue else {}) | (labels or {})


def _once(template):
    return template["spec"] | {"restartPolicy": "Never"}


def job(name, namespace, template, count=1, queue="main", labels=None, **spec):
    spec = {
        "parallelism": count,
        "completions": count,
        "template": {"spec": _once(template)},
    } | spec
    return [b.make("batch/v1", "Job", name, namespace, _labels(queue, labels), spec=spec)]


def pod(name, namespace, template, queue="main", labels=None):
    return [b.make("v1", "Pod", name, namespace, _labels(queue, labels), spec=_once(template))]


def pod_group(name, namespace, template, count=1, queue="main", labels=None):
    labels, notes = _labels(queue, labels) | {GROUP: name}, {GROUP_SIZE: str(count)}
    return [
        b.make("v1", "Pod", f"{name}-{index}", namespace, labels, notes, spec=_once(template))
        for index in range(count)
    ]


def _serving(kind):
    def make(name, namespace, template, count=1, queue="main", labels=None):
        spec = {
            "replicas": count,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": template["spec"]},
        }
        return [b.make("apps/v1", kind, name, namespace, _labels(queue, labels), spec=spec)]

    return make


deployment, stateful_set = _serving("Deployment"), _serving("StatefulSet")
