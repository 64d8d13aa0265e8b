"""These are the replies of real Ray releases. tests/recordings/README.md has the scenes."""

import json
import lzma
from datetime import datetime
from functools import cache
from pathlib import Path

from raykueue.ray.runtime.replies import report_from
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import scenes as s

RELEASES = ["2.9.3", "2.41.0", "2.46.0", "2.58.2"]
_FOLDER = Path(__file__).parents[1] / "recordings"


@cache
def _recorded():
    return json.loads(lzma.decompress((_FOLDER / "ray-replies.json.xz").read_bytes()))


def replies(scene, release=RELEASES[-1]):
    """This gives the body for each path."""
    return {
        path: json.dumps(body).encode()
        for path, body in _recorded()[release][scene]["replies"].items()
    }


def recorded_at(scene, release=RELEASES[-1]):
    return datetime.fromisoformat(_recorded()[release][scene]["at"])


def report(cluster, scene, release=RELEASES[-1]):
    at = recorded_at(scene, release)
    said = report_from(replies(scene, release).__getitem__, at)
    metadata = cluster["metadata"]
    named = b.make("raykueue.io/v1", "RayReport", metadata["name"], metadata["namespace"])
    return named | {"askedAt": timestamp(at)} | said


def running_cluster(name="nb", namespace="lab", **options):
    """This gives a RayCluster of the recorded size, which is up, and its Workload."""
    cluster, workload = s.running(name, namespace, 2, **options)
    pod = s.gpu_pod()
    pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] = "2"
    cluster["spec"]["headGroupSpec"]["template"] = pod
    cluster["spec"]["workerGroupSpecs"] = [b.group(replicas=1, template=pod, maxReplicas=1)]
    cluster["status"] = {
        "state": "ready",
        "readyWorkerReplicas": 1,
        "desiredWorkerReplicas": 1,
        "head": {"podName": f"{name}-head", "serviceName": f"{name}-head-svc"},
        "conditions": [b.condition("HeadPodReady")],
    }
    return cluster, workload
