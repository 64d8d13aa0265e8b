"""The replies of real Ray releases. tests/recordings/README.md has the scenes."""

import json
import lzma
from datetime import datetime
from functools import cache
from pathlib import Path

from raykueue.errors import RayUnanswered
from raykueue.ray.runtime.heads import QUIET_CPU, Sampling
from raykueue.ray.runtime.replies import report_from
from raykueue.ray.runtime.report import read_report
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox import addresses

RELEASES = ["2.9.3", "2.41.0", "2.46.0", "2.58.2"]
_FOLDER = Path(__file__).parents[1] / "recordings"


SUMMARY = "/nodes?view=summary&nocache=1"
ACTIVITIES = "/api/component_activities"


@cache
def _recorded():
    scenes = {release: {} for release in RELEASES}
    for name in ("ray-replies", "ray-use"):
        recorded = json.loads(lzma.decompress((_FOLDER / f"{name}.json.xz").read_bytes()))
        for release, of_release in recorded.items():
            scenes[release] |= of_release
    return scenes


class Replies(dict):
    """The body for each path. One that was not recorded is answered as by a 404."""

    def __missing__(self, path):
        if (plain := path.removesuffix("?nocache=1")) in self:
            return self[plain]
        raise RayUnanswered(f"its dashboard answers {path.partition('?')[0]} with HTTP 404")


def replies(scene, release=RELEASES[-1]):
    recorded = _recorded()[release][scene]["replies"]
    return Replies({path: json.dumps(body).encode() for path, body in recorded.items()})


def node(hostname, now, *loads, cores=0.02, **fields):
    """Return a recorded node's entry in the summary, with a GPU for each load."""
    entries = _recorded()[RELEASES[-1]]["quiet"]["replies"][SUMMARY]["data"]["summary"]
    head = next(entry for entry in entries if entry["raylet"]["isHeadNode"])
    gpus = [
        head["gpus"][0] | {"index": index, "utilizationGpu": load, "memoryUsed": 300 * (load or 0)}
        for index, load in enumerate(loads)
    ]
    raylet = head["raylet"] | {
        "isHeadNode": hostname.endswith("head"),
        "startTimeMs": "1700000000000",
        "resourcesTotal": {"GPU": len(loads)},
    }
    figures = {"cpu": cores * 50, "cpus": [2, 2], "mem": [2**33, 2**33 - 2**30, 12.5, 2**30]}
    named = {"hostname": hostname, "now": now, "gpus": gpus, "raylet": raylet}
    return head | figures | named | fields


def summary(*nodes):
    return json.dumps({"result": True, "data": {"summary": nodes}}).encode()


def ray_pod(cluster, name, gpus=1, **requests):
    """Return a running pod of that cluster. The head's name ends in `head`."""
    requests |= {b.GPU: str(gpus)} if gpus else {}
    status = {"phase": "Running", "podIP": addresses.POD, "conditions": [b.condition("Ready")]}
    pod = b.ray_pod(cluster, name, "headgroup" if name.endswith("head") else "workers", requests)
    pod["spec"]["containers"][0]["resources"]["limits"] = dict(requests)
    return pod | {"status": status}


def recorded_at(scene, release=RELEASES[-1]):
    return datetime.fromisoformat(_recorded()[release][scene]["at"])


def report(cluster, scene, release=RELEASES[-1]):
    return report_of(cluster, replies(scene, release), recorded_at(scene, release))


def report_of(cluster, said, at, earlier=None, quiet_cpu=QUIET_CPU):
    sampling = Sampling(True, quiet_cpu)
    made = report_from(said.__getitem__, at, sampling, earlier and read_report(earlier))
    metadata = cluster["metadata"]
    named = b.make("raykueue.io/v1", "RayReport", metadata["name"], metadata["namespace"])
    return named | {"askedAt": timestamp(at)} | made


def running_cluster(name="nb", namespace="lab", **options):
    """Return a RayCluster of the recorded size, which is up, and its Workload."""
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
