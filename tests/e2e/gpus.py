"""Ray pods whose GPUs are those of a stand-in driver, which reads their load from a file."""

from tests.e2e.cluster import kubectl
from tests.support import builders as b

# A test cluster may give pods no cgroup of their own, and Ray then reports the machine's CPU.
RECLAIMING = {
    "enabled": True,
    "askRay": True,
    "askRayEvery": "5s",
    "reclaimIdle": True,
    "quietCpu": "1000",
}


def with_gpus(work, count):
    container = b.head_pod(work.manifest)["containers"][0]
    for part in ("requests", "limits"):
        container["resources"][part][b.GPU] = str(count)
    container["env"] = [{"name": "STAND_IN_GPUS", "value": str(count)}]
    del b.cluster_spec(work.manifest)["headGroupSpec"]["rayStartParams"]["num-gpus"]
    return work


def set_load(work, gpu, percent):
    write = f"echo {percent} 30000 > /tmp/gpu-{gpu}"
    kubectl("exec", "-n", work.namespace, work.head(), "--", "sh", "-c", write)
